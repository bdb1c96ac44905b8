//! TLS, with certificates made for each test.

use std::{fs, path::PathBuf, process::Command};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use redisson_lock::{Config, ConfigBuilder, config::Verification};
use redisson_lock_tests::{Port, Raw, Server, eventually, setup};
use tempfile::TempDir;

use crate::support::{acquire, await_renewal, connect, connect_error, cycle, secs};

const PASSWORD: &str = "store-secret";

/// `ca.pem` signs `server` (for `localhost` only) and `client`. `other-ca.pem` signs `stranger`.
struct Pki(TempDir);

impl Pki {
    fn new() -> Self {
        let pki = Self(TempDir::new().unwrap());
        for (authority, leaves) in [("ca", &["server", "client"][..]), ("other-ca", &["stranger"])] {
            let mut params = CertificateParams::default();
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.distinguished_name.push(DnType::CommonName, authority);
            let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
            fs::write(pki.path(&format!("{authority}.pem")), issuer.pem()).unwrap();
            for leaf in leaves {
                let key = KeyPair::generate().unwrap();
                let certificate =
                    CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &issuer).unwrap();
                fs::write(pki.path(&format!("{leaf}.pem")), certificate.pem()).unwrap();
                fs::write(pki.path(&format!("{leaf}.key")), key.serialize_pem()).unwrap();
            }
        }
        pki
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    fn keytool(&self, store: &str, kind: &str, args: &str) {
        let java = setup::java_peer(&setup::redisson_version()).unwrap().java;
        let mut command = Command::new(fs::canonicalize(java).unwrap().with_file_name("keytool"));
        command.args(args.split(' ')).args(["-keystore", store, "-storetype", kind, "-storepass", PASSWORD]);
        let output = command.current_dir(self.0.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// A server that also has a plain port, for the test's own use.
    fn serve(&self, client_ca: &str, more: &str) -> Tls {
        let port = Port::reserve();
        let files =
            [("--tls-cert-file", "server.pem"), ("--tls-key-file", "server.key"), ("--tls-ca-cert-file", client_ca)];
        let mut args = vec!["--tls-port".to_owned(), port.number().to_string()];
        args.extend(files.into_iter().flat_map(|(flag, file)| [flag.into(), self.path(file).display().to_string()]));
        Tls {
            server: Server::with_args(&args.iter().map(String::as_str).chain(more.split(' ')).collect::<Vec<_>>()),
            port,
        }
    }
}

struct Tls {
    server: Server,
    port: Port,
}

impl Tls {
    fn url(&self, host: &str) -> String {
        format!("rediss://{host}:{}", self.port.number())
    }

    fn at(&self, host: &str) -> ConfigBuilder {
        Config::builder().single(self.url(host))
    }

    async fn accepts(&self, config: ConfigBuilder) {
        cycle(&connect(config).await, &self.server, "job").await;
    }
}

async fn refuses(config: ConfigBuilder, cause: &str) {
    let error = connect_error(config).await;
    assert!(error.contains(cause) && !error.contains(PASSWORD), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_mode_checks_what_it_says() {
    let pki = Pki::new();
    let tls = pki.serve("ca.pem", "--tls-auth-clients no");
    let trusting = |host, ca| tls.at(host).tls_ca_pem(pki.path(ca));

    tls.accepts(trusting("localhost", "ca.pem")).await;
    refuses(tls.at("localhost"), "UnknownIssuer").await;
    refuses(trusting("localhost", "other-ca.pem"), "UnknownIssuer").await;
    refuses(trusting("127.0.0.1", "ca.pem"), "NotValidForName").await;

    tls.accepts(trusting("127.0.0.1", "ca.pem").tls_verification(Verification::CaOnly)).await;
    refuses(trusting("localhost", "other-ca.pem").tls_verification(Verification::CaOnly), "UnknownIssuer").await;
    tls.accepts(tls.at("127.0.0.1").tls_verification(Verification::None)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_allowed_protocol_versions_are_offered() {
    let pki = Pki::new();
    let tls = pki.serve("ca.pem", "--tls-auth-clients no --tls-protocols TLSv1.2");
    let config = || tls.at("localhost").tls_ca_pem(pki.path("ca.pem"));
    tls.accepts(config()).await;
    refuses(config().tls_protocols(["TLSv1.3"]), "ProtocolVersion").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn client_certificates_in_pem_files_as_people_save_them() {
    let pki = Pki::new();
    let tls = pki.serve("ca.pem", "--tls-auth-clients yes");
    let config = || tls.at("localhost").tls_ca_pem(pki.path("ca.pem"));
    tls.accepts(config().tls_client_pem(pki.path("client.pem"), pki.path("client.key"))).await;

    let both = format!("\u{feff}{}\nBag Attributes\n{}", pki.text("client.key"), pki.text("client.pem"));
    fs::write(pki.path("both.pem"), both.replace('\n', "\r\n")).unwrap();
    tls.accepts(config().tls_keystore(pki.path("both.pem"), "")).await;

    refuses(config(), "cannot connect").await;
    refuses(config().tls_client_pem(pki.path("stranger.pem"), pki.path("stranger.key")), "cannot connect").await;
    refuses(config().tls_client_pem(pki.path("client.pem"), pki.path("server.key")), "KeyMismatch").await;
    refuses(config().tls_keystore(pki.path("client.pem"), ""), "no unencrypted private key").await;
    refuses(config().tls_ca_pem(pki.path("missing.pem")), "missing.pem").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renewed_client_certificate_is_used_on_the_next_connection() {
    let pki = Pki::new();
    let tls = pki.serve("ca.pem", "--tls-auth-clients yes");
    let config = tls.at("localhost").tls_ca_pem(pki.path("ca.pem")).watchdog_timeout(secs(6));
    let client = connect(config.tls_client_pem(pki.path("client.pem"), pki.path("client.key"))).await;
    let guard = acquire(&client, "job").await;

    fs::write(pki.path("client.pem"), pki.text("stranger.pem")).unwrap();
    fs::write(pki.path("client.key"), pki.text("stranger.key")).unwrap();
    tls.server.run(&["CONFIG", "SET", "tls-ca-cert-file", &pki.path("other-ca.pem").display().to_string()]);
    assert!(tls.server.query::<u32>(&["CLIENT", "KILL", "TYPE", "normal"]) > 0);
    await_renewal(&tls.server, "job");
    guard.unlock().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn stores_made_by_keytool() {
    for kind in ["JKS", "PKCS12"] {
        let pki = Pki::new();
        pki.keytool("trust", kind, "-importcert -noprompt -alias ca -file ca.pem");
        pki.keytool("keys", kind, &format!("-genkeypair -alias me -keyalg RSA -dname CN=me -keypass {PASSWORD}"));
        pki.keytool("keys", kind, "-exportcert -rfc -alias me -file me.pem");
        let tls = pki.serve("me.pem", "--tls-auth-clients yes");
        let config = |password| {
            tls.at("localhost").tls_truststore(pki.path("trust"), PASSWORD).tls_keystore(pki.path("keys"), password)
        };
        tls.accepts(config(PASSWORD)).await;
        refuses(config("wrong"), "password is wrong").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_node_announced_by_ip_may_prove_the_name_of_the_seed() {
    let pki = Pki::new();
    let tls = pki.serve(
        "ca.pem",
        "--tls-auth-clients no --tls-cluster yes --cluster-enabled yes --cluster-announce-ip 127.0.0.1",
    );
    let slots: Vec<_> = (0..16_384).map(|slot: u32| slot.to_string()).collect();
    tls.server.run(&["CLUSTER", "ADDSLOTS"].into_iter().chain(slots.iter().map(String::as_str)).collect::<Vec<_>>());
    eventually("the cluster is up", || tls.server.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok"));
    let config = |host| Config::builder().cluster([tls.url(host)]).tls_ca_pem(pki.path("ca.pem"));
    tls.accepts(config("localhost")).await;
    refuses(config("127.0.0.1"), "NotValidForName").await;
}
