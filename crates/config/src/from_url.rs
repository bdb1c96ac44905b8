//! A whole configuration in one URL.

use std::{mem, time::Duration};

use crate::{
    Config, ConfigError,
    address::{Dialect, Endpoint, REDIS_PORT},
    builder::Servers,
};

pub(crate) fn read(url: &str) -> Result<Config, ConfigError> {
    let mut endpoint = Endpoint::parse("address", url, Dialect::Url(REDIS_PORT))?;
    let mut builder = Config::builder();
    for (option, value) in mem::take(&mut endpoint.query) {
        let millis = || {
            let millis = value.parse().map(Duration::from_millis);
            millis.map_err(|_| ConfigError::at(&option, "must be a whole number of milliseconds"))
        };
        builder = match option.as_str() {
            "db" if value.parse::<u32>().is_err() => return Err(ConfigError::at("db", "must be a database number")),
            "db" if endpoint.path.is_empty() || endpoint.path == value => {
                endpoint.path = value;
                builder
            }
            "db" => return Err(ConfigError::at("db", "disagrees with the database that the URL already names")),
            "username" => builder.username(value),
            "password" => builder.password(value),
            "clientName" => builder.client_name(value),
            "timeout" => builder.timeout(millis()?),
            "connectTimeout" => builder.connect_timeout(millis()?),
            "lockWatchdogTimeout" => builder.watchdog_timeout(millis()?),
            // Not quoted: it may be the tail of a password.
            _ => {
                return Err(ConfigError::at(
                    "address",
                    "has an unknown option: the known ones are db, username, password, clientName, timeout, \
                     connectTimeout and lockWatchdogTimeout",
                ));
            }
        };
    }
    builder.servers(Ok(Servers::Single(endpoint))).build()
}
