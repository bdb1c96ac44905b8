use std::path::Path;

use crate::{ConfigBuilder, ConfigError, Settings, file, from_url};

/// A checked configuration. `Debug` hides passwords.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) settings: Settings,
    pub(crate) ignored: Vec<String>,
}

impl Config {
    /// Starts from the defaults, with no server.
    pub fn builder() -> ConfigBuilder {
        ConfigBuilder::default()
    }

    /// Reads a `redisson.yaml`, its JSON form, or a Spring `application.yml` that embeds one.
    ///
    /// # Errors
    /// If the file can't be read, and as [`from_yaml`](Self::from_yaml).
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        file::load(path).and_then(|text| Self::from_yaml(&text)).map_err(|error| error.in_file(path))
    }

    /// Reads the text of such a file. `${NAME}` and `${NAME:-default}` come from the environment.
    ///
    /// # Errors
    /// If the text is malformed or past a limit, or if Rust could end up with another server, key
    /// or timeout than Java.
    pub fn from_yaml(text: &str) -> Result<Self, ConfigError> {
        file::read(text, &|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    /// Reads a URL such as `rediss://user:password@host:6380/2`, whose path is the database.
    ///
    /// Its options are `db`, `username`, `password`, `clientName`, `timeout`, `connectTimeout` and
    /// `lockWatchdogTimeout`, the last three in milliseconds.
    ///
    /// # Errors
    /// If the URL is malformed or has an unknown option.
    pub fn from_url(url: &str) -> Result<Self, ConfigError> {
        from_url::read(url)
    }

    /// Lets code adjust what a file or URL said.
    pub fn into_builder(self) -> ConfigBuilder {
        self.into()
    }

    /// The values in effect.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// What the file had that plays no part here, such as `singleServerConfig.connectionPoolSize`.
    pub fn ignored_keys(&self) -> &[String] {
        &self.ignored
    }
}
