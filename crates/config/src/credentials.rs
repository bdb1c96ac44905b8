use std::{error::Error, fmt, sync::Arc};

use secrecy::SecretString;

type BoxError = Box<dyn Error + Send + Sync>;

/// What a connection authenticates with. `Debug` hides the password.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    /// The ACL user. `None` is Redis's `default` user.
    pub username: Option<String>,
    /// `None` sends no `AUTH`.
    pub password: Option<SecretString>,
}

impl Credentials {
    /// An ACL user and its password. An empty text is the same as none.
    pub fn new(username: &str, password: &str) -> Self {
        Self { username: present(username), password: present(password) }
    }

    /// Takes each part that `other` has.
    pub(crate) fn overlay(&mut self, other: Self) {
        self.username = other.username.or(self.username.take());
        self.password = other.password.or(self.password.take());
    }
}

/// Treats empty text as absent.
pub(crate) fn present<T: From<String>>(text: impl Into<String>) -> Option<T> {
    Some(text.into()).filter(|text| !text.is_empty()).map(T::from)
}

/// A source of credentials that rotate. It is asked on each connect.
#[derive(Clone)]
pub struct CredentialsProvider(Arc<dyn Fn() -> Result<Credentials, BoxError> + Send + Sync>);

impl CredentialsProvider {
    /// Wraps a function, which may block.
    pub fn new(get: impl Fn() -> Result<Credentials, BoxError> + Send + Sync + 'static) -> Self {
        Self(Arc::new(get))
    }

    /// Fetches the current credentials. This may block, so keep it off async threads.
    ///
    /// # Errors
    /// Whatever the function returns.
    pub fn get(&self) -> Result<Credentials, BoxError> {
        (self.0)()
    }
}

impl fmt::Debug for CredentialsProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CredentialsProvider")
    }
}
