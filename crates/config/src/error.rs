use std::path::{Path, PathBuf};

/// Why a configuration was refused. It names the setting and never shows a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", self.place())]
pub struct ConfigError {
    file: Option<PathBuf>,
    key: Option<String>,
    message: String,
}

impl ConfigError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { file: None, key: None, message: message.into() }
    }

    pub(crate) fn at(key: &str, message: impl Into<String>) -> Self {
        Self { key: Some(key.to_owned()), ..Self::new(message) }
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self { file: Some(path.to_owned()), ..self }
    }

    /// The setting at fault, as `redisson.yaml` spells it, if the error is about one.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    fn place(&self) -> String {
        let file = self.file.iter().map(|file| format!("{}: ", file.display()));
        let key = self.key.iter().map(|key| format!("`{}` ", key.escape_debug()));
        file.chain(key).collect()
    }
}
