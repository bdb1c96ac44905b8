//! Builds the TLS configuration from the files that the settings name.

use std::{fs, path::Path, sync::Arc, time::SystemTime};

use parking_lot::Mutex;
use redisson_lock_config::{Address, Settings, Store, Tls, Topology, Verification};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    version::{TLS12, TLS13},
};

/// When each of the three files was last changed.
type Stamps = [Option<SystemTime>; 3];

/// Keeps the configuration until one of its files changes, so renewed certificates need no restart.
#[derive(Default)]
pub(crate) struct TlsCache(Mutex<Option<(Stamps, ClientConfig)>>);

impl TlsCache {
    /// Reads files, so it blocks.
    pub(crate) fn get(&self, settings: &Settings) -> Result<ClientConfig, String> {
        let Tls { truststore, keystore, private_key, .. } = &settings.tls;
        let paths = [truststore.as_ref().map(|s| &s.path), keystore.as_ref().map(|s| &s.path), private_key.as_ref()];
        let stamps = paths.map(|path| fs::metadata(path?).ok()?.modified().ok());
        let mut cached = self.0.lock();
        match &*cached {
            Some((then, config)) if *then == stamps => Ok(config.clone()),
            _ => Ok(cached.insert((stamps, build(settings)?)).1.clone()),
        }
    }
}

/// What a PEM file or a key store holds.
#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) certificates: Vec<CertificateDer<'static>>,
    /// A key, and the chain that goes with it.
    pub(crate) identity: Option<(PrivateKeyDer<'static>, Vec<CertificateDer<'static>>)>,
}

fn build(settings: &Settings) -> Result<ClientConfig, String> {
    let tls = &settings.tls;
    #[allow(deprecated, reason = "the alternative, aws-lc, needs a far heavier build")]
    let provider = Arc::new(crypto::ring::default_provider());
    let versions: Vec<_> = [("TLSv1.2", &TLS12), ("TLSv1.3", &TLS13)]
        .into_iter()
        .filter(|(name, _)| tls.protocols.is_empty() || tls.protocols.iter().any(|allowed| allowed == name))
        .map(|(_, version)| version)
        .collect();
    let verifier = Verifier {
        verification: tls.verification,
        roots: roots(tls)?,
        seeds: seed_names(&settings.topology),
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)
        .map_err(|why| format!("cannot set up TLS: {why}"))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some(store) = &tls.keystore else { return Ok(builder.with_no_client_auth()) };
    let contents = open(store)?;
    let (key, chain) = match &tls.private_key {
        Some(path) => {
            let key = PrivateKeyDer::from_pem_slice(&pem(&read(path)?));
            (key.map_err(|_| unusable(path, "it has no unencrypted private key"))?, contents.certificates)
        }
        None => contents.identity.ok_or_else(|| unusable(&store.path, "it has no unencrypted private key"))?,
    };
    builder.with_client_auth_cert(chain, key).map_err(|why| unusable(&store.path, why))
}

fn roots(tls: &Tls) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    if tls.verification == Verification::None {
        return Ok(roots);
    }
    roots.add_parsable_certificates(match &tls.truststore {
        Some(store) => open(store)?.certificates,
        None => rustls_native_certs::load_native_certs().certs,
    });
    match &tls.truststore {
        _ if !roots.is_empty() => Ok(roots),
        Some(store) => Err(unusable(&store.path, "it has no certificate")),
        None => Err("the system trusts no certificate authority: name a trust store".into()),
    }
}

fn open(store: &Store) -> Result<Contents, String> {
    let bytes = read(&store.path)?;
    let text = pem(&bytes);
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&text)
        .collect::<Result<_, _>>()
        .map_err(|_| unusable(&store.path, "its PEM is malformed"))?;
    if !certificates.is_empty() {
        let identity = PrivateKeyDer::from_pem_slice(&text).ok().map(|key| (key, certificates.clone()));
        return Ok(Contents { certificates, identity });
    }
    #[cfg(feature = "java-keystore")]
    let contents = crate::keystore::open(&bytes, store.password.as_ref());
    #[cfg(not(feature = "java-keystore"))]
    let contents = Err("it has no PEM certificate (a JKS or PKCS#12 store needs the `java-keystore` feature)");
    contents.map_err(|why| unusable(&store.path, why))
}

/// Drops the byte order mark that some editors write.
fn pem(bytes: &[u8]) -> Vec<u8> {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).to_vec()
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|why| unusable(path, why))
}

fn unusable(path: &Path, why: impl std::fmt::Display) -> String {
    format!("cannot use {} for TLS: {why}", path.display())
}

/// The configured host names of a topology that announces further nodes.
fn seed_names(topology: &Topology) -> Vec<ServerName<'static>> {
    let announces = matches!(topology, Topology::Cluster { .. } | Topology::Sentinel { .. });
    let names = topology.addresses().filter_map(|address| match address {
        Address::Tcp { host, .. } if announces => ServerName::try_from(host.clone()).ok(),
        _ => None,
    });
    names.filter(|name| matches!(name, ServerName::DnsName(_))).collect()
}

#[derive(Debug)]
struct Verifier {
    verification: Verification,
    roots: RootCertStore,
    /// Nodes are announced by IP address, which their certificates rarely list. Such a node may
    /// prove one of these names instead.
    seeds: Vec<ServerName<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.verification != Verification::None {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            let proves_seed = matches!(name, ServerName::IpAddress(_))
                && self.seeds.iter().any(|seed| verify_server_name(&certificate, seed).is_ok());
            if self.verification == Verification::Strict && !proves_seed {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
