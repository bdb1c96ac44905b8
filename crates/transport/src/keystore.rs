//! Reads the JKS and PKCS#12 stores that Java uses. As in Java, a store's trusted entries and the
//! first certificate of each of its keys are trusted.

use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy};
use redisson_lock_config::{ExposeSecret, SecretString};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::tls::Contents;

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];

pub(crate) fn open(bytes: &[u8], password: Option<&SecretString>) -> Result<Contents, String> {
    let password = password.map_or("", |password| password.expose_secret());
    if bytes.starts_with(&JKS_MAGIC) {
        open_jks(bytes, password).map_err(|why| format!("the password is wrong or the JKS store is damaged ({why})"))
    } else {
        open_pkcs12(bytes, password)
            .map_err(|why| format!("the password is wrong, or it is not a PEM, JKS or PKCS#12 file ({why})"))
    }
}

fn open_jks(bytes: &[u8], password: &str) -> jks::Result<Contents> {
    // `jks` widens each byte to a Java character.
    let password: Vec<u8> = password.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect();
    let mut store = jks::KeyStore::new();
    match store.load(bytes, &password) {
        // With no password, Java reads the certificates and skips the checksum.
        Err(jks::KeyStoreError::InvalidDigest) if password.is_empty() => {}
        loaded => loaded?,
    }
    let (mut contents, mut aliases) = (Contents::default(), store.aliases());
    aliases.sort();
    for alias in aliases {
        if store.is_private_key_entry(&alias) {
            let chain = store.get_private_key_entry_certificate_chain(&alias)?;
            let key = store.get_private_key_entry(&alias, &password).ok().map(|entry| entry.private_key);
            add(&mut contents, key, chain.into_iter().map(|certificate| certificate.content));
        } else {
            add(&mut contents, None, [store.get_trusted_certificate_entry(&alias)?.certificate.content]);
        }
    }
    Ok(contents)
}

fn open_pkcs12(bytes: &[u8], password: &str) -> Result<Contents, p12_keystore::error::Error> {
    let mut contents = Contents::default();
    for (_, entry) in p12_keystore::KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Strict)?.entries() {
        match entry {
            KeyStoreEntry::PrivateKeyChain(entry) => {
                let chain = entry.certs().iter().map(|certificate| certificate.as_der().to_vec());
                add(&mut contents, Some(entry.key().as_der().to_vec()), chain);
            }
            KeyStoreEntry::Certificate(certificate) => add(&mut contents, None, [certificate.as_der().to_vec()]),
            KeyStoreEntry::Secret(_) => {}
        }
    }
    Ok(contents)
}

/// The first key becomes the client's identity.
fn add(contents: &mut Contents, key: Option<Vec<u8>>, chain: impl IntoIterator<Item = Vec<u8>>) {
    let chain: Vec<_> = chain.into_iter().map(CertificateDer::from).collect();
    contents.certificates.extend(chain.first().cloned());
    if let Some(key) = key {
        contents.identity.get_or_insert((PrivateKeyDer::Pkcs8(key.into()), chain));
    }
}
