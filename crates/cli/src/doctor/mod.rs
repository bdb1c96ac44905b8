//! `rlock doctor`: the settings in effect, then what each master would do to a lock.

mod node;
mod settings;
mod trial;

use anyhow::Result;
use console::style;
use futures_util::future::join_all;
use redisson_lock::Config;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::args::Doctor;
use crate::exit;
use crate::output::{self, Output, tame};
use crate::redis::Redis;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    message: String,
    advice: Option<&'static str>,
}

#[derive(Serialize)]
struct Findings {
    /// A master's address, or "settings".
    subject: String,
    findings: Vec<Finding>,
}

impl Findings {
    fn about(subject: impl ToString) -> Findings {
        Findings { subject: subject.to_string(), findings: Vec::new() }
    }

    fn ok(&mut self, check: &'static str, message: impl Into<String>) {
        self.findings.push(Finding { check, level: Level::Ok, message: message.into(), advice: None });
    }

    fn warning(&mut self, check: &'static str, message: impl Into<String>, advice: &'static str) {
        self.findings.push(Finding { check, level: Level::Warning, message: message.into(), advice: Some(advice) });
    }

    fn problem(&mut self, check: &'static str, message: impl Into<String>, advice: &'static str) {
        self.findings.push(Finding { check, level: Level::Problem, message: message.into(), advice: Some(advice) });
    }

    fn text(&self) -> String {
        let mut text = format!("\n{}", style(tame(&self.subject)).bold());
        for Finding { check, level, message, advice } in &self.findings {
            let level = match level {
                Level::Ok => style("ok").green(),
                Level::Warning => style("warning").yellow(),
                Level::Problem => style("PROBLEM").red().bold(),
            };
            text += &format!("\n  {level:7}  {check:8}  {}", tame(message));
            text.extend(advice.map(|advice| format!("\n{:21}{}", "", style(advice).dim())));
        }
        text
    }
}

pub(crate) async fn doctor(config: Config, args: &Doctor, output: Output) -> Result<u8> {
    let (effective, ignored) = (settings::effective(config.settings()), config.ignored_keys());
    if output != Output::Json {
        let ignored = (!ignored.is_empty()).then(|| ("ignored keys", ignored.join(", ")));
        let rows = effective.iter().cloned().chain(ignored).map(|(name, value)| [name.to_owned(), tame(&value)]);
        output::print(&output::columns(rows))?;
    }
    let mut general = settings::check(config.settings());
    let (mut code, mut subjects) = (exit::OK, Vec::new());
    match Redis::connect(config.clone()).await {
        Ok(redis) => {
            check_cluster(&redis, &mut general);
            subjects = join_all(redis.masters().iter().map(|master| node::check(&redis, master, &args.prefix))).await;
        }
        Err(error) => {
            code = exit::code(&error);
            let advice = "Check the address, the credentials and the TLS settings, and that this host can reach Redis.";
            general.problem("connect", format!("{error:#}"), advice);
        }
    }
    subjects.insert(0, general);
    subjects.retain(|subject| !subject.findings.is_empty());
    if code == exit::OK && subjects.iter().flat_map(|each| &each.findings).any(|each| each.level == Level::Problem) {
        code = exit::FOUND;
    }
    output::print(&if output == Output::Json {
        let effective: Map<_, _> =
            effective.into_iter().map(|(name, value)| (name.into(), Value::from(value))).collect();
        output::json(&json!({ "settings": effective, "ignored_keys": ignored, "subjects": subjects }))
    } else {
        subjects.iter().map(Findings::text).collect::<Vec<_>>().join("\n")
    })?;
    Ok(code)
}

fn check_cluster(redis: &Redis, found: &mut Findings) {
    if redis.found_cluster {
        let advice = "rlock follows the cluster, but a service needs clusterServersConfig.";
        found.warning("topology", "the one server that is set is a node of a cluster", advice);
    }
    if let slots @ 1.. = redis.orphan_slots() {
        let advice = "Locks in those slots can't be taken. Run `redis-cli --cluster check`.";
        found.problem("slots", format!("{slots} slots have no master"), advice);
    }
}
