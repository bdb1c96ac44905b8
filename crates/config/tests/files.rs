//! What a file means.

use std::time::Duration;

use redisson_lock_config::{Config, Delay, ExposeSecret, Settings, ShardedPubSub, Topology, Verification};

const SINGLE: &str = "singleServerConfig:\n  address: redis://db.test:7001\n";

fn read(text: &str) -> Settings {
    Config::from_yaml(text).unwrap().settings().clone()
}

fn single(rest: &str) -> Settings {
    read(&format!("{SINGLE}{rest}"))
}

fn password(settings: &Settings) -> Option<&str> {
    settings.credentials.password.as_ref().map(ExposeSecret::expose_secret)
}

fn addresses(settings: &Settings) -> Vec<String> {
    settings.topology.addresses().map(ToString::to_string).collect()
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[test]
fn every_key_reaches_its_setting() {
    let s = single(
        "  database: '3'\n  clientName: till\n  connectTimeout: 11\n  timeout: 12\n  retryAttempts: 13
  retryInterval: 14\n  pingConnectionInterval: 15\n  dnsMonitoringInterval: -1\n  keepAlive: no
  reconnectionDelay: !<org.redisson.config.FullJitterDelay> {baseDelay: PT0.25S, maxDelay: PT1M}
tcpNoDelay: false\nlockWatchdogTimeout: 9_000\nlockWatchdogBatchSize: 16\nfairLockWaitTimeout: 17
checkLockSyncedSlaves: false\nslavesSyncTimeout: 18",
    );
    assert_eq!((s.database, s.client_name.as_deref(), s.retry_attempts), (3, Some("till"), 13));
    assert_eq!((s.connect_timeout, s.timeout, s.ping_interval, s.dns_interval), (ms(11), ms(12), Some(ms(15)), None));
    assert_eq!(s.retry_delay, Delay::Constant(ms(14)));
    assert_eq!(s.reconnection_delay, Delay::FullJitter { base: ms(250), max: ms(60_000) });
    assert_eq!((s.tcp_keepalive, s.tcp_nodelay, s.check_synced_replicas), (false, false, false));
    assert_eq!((s.watchdog_timeout, s.watchdog_batch_size), (ms(9000), 16));
    assert_eq!((s.fair_wait_timeout, s.replica_sync_timeout), (ms(17), ms(18)));
}

#[test]
fn every_topology_is_read() {
    let s = read(
        "sentinelServersConfig: {masterName: m, sentinelAddresses: ['redis://s:1'], sentinelPassword: a, password: b}",
    );
    let Topology::Sentinel { master_name, sentinel_credentials, .. } = &s.topology else { panic!("{s:?}") };
    assert_eq!((master_name.as_str(), password(&s)), ("m", Some("b")));
    assert_eq!(sentinel_credentials.password.as_ref().unwrap().expose_secret(), "a");

    let s = read("clusterServersConfig: {nodeAddresses: ['rediss://[::1]:2'], shardedSubscriptionMode: OFF}");
    assert!(matches!(s.topology, Topology::Cluster { sharded_pubsub: ShardedPubSub::Off, .. }));
    assert_eq!((addresses(&s), s.scan_interval), (vec!["rediss://[::1]:2".to_owned()], ms(5000)));

    let s = read("replicatedServersConfig: {nodeAddresses: ['redis://a:1', 'valkey://b:2']}");
    assert!(matches!(s.topology, Topology::Replicated { .. }));
    assert_eq!(addresses(&s), ["redis://a:1", "redis://b:2"]);

    let s = read("masterSlaveServersConfig: {slaveAddresses: ['redis://b:2'], masterAddress: 'redis://a:1'}");
    assert!(matches!(s.topology, Topology::MasterSlave { .. }));
    assert_eq!(addresses(&s), ["redis://a:1", "redis://b:2"]);
}

#[test]
fn a_password_is_its_text() {
    for text in ["007", "2.50", "yes", "0x1F", "密码", "a$b{c}"] {
        assert_eq!(password(&single(&format!("  password: {text}"))), Some(text));
    }
    assert_eq!(password(&single("  password: 'null'")), Some("null"));
    for none in ["", "null", "~", "''"] {
        assert_eq!(password(&single(&format!("  password: {none}"))), None);
    }
}

#[test]
fn the_address_beats_the_top_level_which_beats_the_section() {
    assert_eq!(password(&single("  password: inner\npassword: top")), Some("top"));
    assert_eq!(password(&single("  password: inner\npassword: null")), Some("inner"));
    let s = read("password: top\nsingleServerConfig: {address: 'redis://me:p%2Fq@h:1/9'}");
    assert_eq!((s.credentials.username.as_deref(), password(&s), s.database), (Some("me"), Some("p/q"), 0));
}

#[test]
fn mappers_are_read_from_tags_and_class_members() {
    let s = single(
        "  nameMapper: !<org.redisson.config.PrefixNameMapper> {prefix: 'shop:'}
nameMapper: !<org.redisson.config.DefaultNameMapper> {}",
    );
    assert_eq!(s.name_mapper.map("cart"), "shop:cart");
    let cluster = |nat| read(&format!("clusterServersConfig:\n  nodeAddresses: [redis://a:1]\n  natMapper: {nat}"));
    let s = cluster("{class: org.redisson.api.HostNatMapper, hostsMap: {10.0.0.1: out}}");
    assert_eq!((s.nat_mapper.map("10.0.0.1", 5), s.nat_mapper.map("x", 5)), (("out".into(), 5), ("x".into(), 5)));
    let s = cluster("!<org.redisson.api.HostPortNatMapper> {hostsPortMap: {'in:1': 'out:2'}}");
    assert_eq!(s.nat_mapper.map("in", 1), ("out".into(), 2));
}

#[test]
fn stores_combine_across_levels() {
    let s = single("  sslTruststore: file:certs/a%20b.jks\nsslTruststorePassword: t\nsslVerificationMode: CA_ONLY");
    let store = s.tls.truststore.unwrap();
    assert_eq!((store.path.to_str(), store.password.unwrap().expose_secret()), (Some("certs/a b.jks"), "t"));
    assert_eq!(s.tls.verification, Verification::CaOnly);
}

#[test]
fn json_may_have_tabs_and_escapes() {
    let s = read(
        "{\n\t\"singleServerConfig\":{\n\t\t\"address\":[\"redis:\\/\\/h:1\"],\n\t\t\"database\":\t5.0,
\t\t\"password\":\"\\u00e9🔒\"\n\t}\n}",
    );
    assert_eq!((addresses(&s), s.database, password(&s)), (vec!["redis://h:1".to_owned()], 5, Some("é🔒")));
}

#[test]
fn the_last_duplicate_wins_and_merged_keys_yield() {
    let s =
        read(&format!("x-base: &base {{database: 1, timeout: 7}}\n{SINGLE}  database: 2\n  <<: *base\n  database: 3"));
    assert_eq!((s.database, s.timeout), (3, ms(7)));
}

#[test]
fn placeholders_come_from_the_environment() {
    // Cargo sets this variable for each test.
    let s = single(
        "  clientName: ${CARGO_PKG_NAME:-other}\n  database: ${never.set:-4}\n  # ${NEVER_SET}\nthreads: ${NEVER_SET}",
    );
    assert_eq!((s.client_name.as_deref(), s.database), (Some(env!("CARGO_PKG_NAME")), 4));
}

#[test]
fn spring_embeds_a_block() {
    let s = read(
        "port: ${NEVER_SET:1}\nspring.redis:\n  host: other\n  redisson:\n    config: |\n      singleServerConfig:
        address: redis://${CARGO_PKG_NAME:h}:1\n---\nlogging: {level: info}",
    );
    assert_eq!(addresses(&s), [concat!("redis://", env!("CARGO_PKG_NAME"), ":1")]);
}

#[test]
fn java_tuning_is_reported_as_ignored() {
    let text = format!("{SINGLE}  pingTimeout: 1\n  retryDelay: !<my.Delay> {{}}\ncodec: !<my.Codec> {{}}\nthreads: 2");
    let ignored = ["singleServerConfig.retryDelay", "singleServerConfig.pingTimeout", "codec", "threads"];
    assert_eq!(Config::from_yaml(&text).unwrap().ignored_keys(), ignored);
}

#[test]
fn no_key_that_redisson_has_passes_for_a_slip() {
    let keys = "connectionPoolSize connectionMinimumIdleSize idleConnectionTimeout subscriptionTimeout readMode \
        subscriptionsPerConnection subscriptionConnectionPoolSize subscriptionConnectionMinimumIdleSize \
        subscriptionMode masterConnectionPoolSize slaveConnectionPoolSize masterConnectionMinimumIdleSize \
        slaveConnectionMinimumIdleSize failedSlaveReconnectionInterval failedSlaveCheckInterval \
        failedSlaveNodeDetector loadBalancer clientAvailabilityZone checkSentinelsList checkSlaveStatusWithSyncing \
        checkSlotsCoverage checkMasterLinkStatus monitorIPChanges credentialsResolver sslProvider sslKeystoreType \
        sslCiphers tcpKeepAliveCount tcpKeepAliveIdle tcpKeepAliveInterval tcpUserTimeout pingTimeout \
        reconnectionTimeout failedAttempts dnsMonitoring useLinuxNativeEpoll protocol useScriptCache codec threads \
        lazyInitialization nettyThreads transportMode keepPubSubOrder referenceEnabled executor eventLoopGroup \
        nettyHook addressResolverGroupFactory connectionListener minCleanUpDelay maxCleanUpDelay cleanUpKeysAmount \
        useThreadClassLoader reliableTopicWatchdogTimeout";
    for key in keys.split(' ') {
        assert_eq!(Config::from_yaml(&format!("{SINGLE}{key}: 1")).unwrap().ignored_keys(), [key]);
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = format!("# Café\n{SINGLE}  password: clé\n");
    let marked = format!("\u{feff}{text}");
    let saved = [
        marked.clone().into_bytes(),
        text.replace('\n', "\r\n").into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [b"# Caf\xe9 in Latin-1\n", text.as_bytes()].concat(),
    ];
    for (index, bytes) in saved.iter().enumerate() {
        let path = format!("{}/saved-{index}.yaml", env!("CARGO_TARGET_TMPDIR"));
        std::fs::write(&path, bytes).unwrap();
        let config = Config::from_file(&path).unwrap();
        assert_eq!(addresses(config.settings()), ["redis://db.test:7001"]);
        assert_eq!(password(config.settings()), Some("clé"));
    }
}

#[test]
fn a_url_selects_its_database_and_survives_the_builder() {
    let config = Config::from_url("rediss://me:a+b@h/2?lockWatchdogTimeout=5000&db=2").unwrap();
    let s = config.into_builder().client_name("till").build().unwrap().settings().clone();
    assert_eq!((addresses(&s), s.database, password(&s)), (vec!["rediss://h:6379".to_owned()], 2, Some("a+b")));
    assert_eq!(s.watchdog_timeout, ms(5000));
    assert_eq!(Config::from_url("redis+uds:///run/r.sock?db=3").unwrap().settings().database, 3);
}
