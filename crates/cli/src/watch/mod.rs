//! `rlock watch`: looks at a lock again and again. A terminal gets a live view, and a pipe a line for each change.

mod screen;
mod trend;

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use console::style;
use serde_json::json;

use self::screen::Screen;
use self::trend::Trend;
use crate::args::Watch;
use crate::exit;
use crate::lock::{self, Holder, Lock};
use crate::output::{self, Output, escaped};
use crate::redis::Redis;

pub(crate) async fn watch(redis: &Redis, args: &Watch, output: Output) -> Result<u8> {
    let (key, start) = (redis.key(&args.lock.name), Instant::now());
    let watchdog_timeout = redis.config.settings().watchdog_timeout;
    let mut trend = Trend::new(Duration::ZERO, watchdog_timeout);
    let mut screen = None;
    let mut last: Option<Look> = None;
    loop {
        let asked = start.elapsed();
        let found = lock::read(redis, &key, args.lock.form).await;
        let answered = start.elapsed();
        let look = match (found, &last) {
            (Err(error), None) => return Err(error),
            // A failover is worth watching through.
            (Err(error), Some(_)) => Look { state: "unknown", sentence: format!("Unknown: {error:#}"), lock: None },
            (Ok(None), _) => Look { state: "free", sentence: "Free.".into(), lock: None },
            (Ok(Some(lock)), last) => {
                let known = last.as_ref().map_or(&[][..], Look::holders);
                if !lock.holders.iter().any(|holder| known.iter().any(|known| known.owner == holder.owner)) {
                    trend = Trend::new(answered, watchdog_timeout);
                }
                let verdict = lock.ttl().map(|ttl| trend.observe(asked, answered, ttl));
                let never = || ("no_ttl", "No TTL: it never expires by itself.".into());
                let (state, sentence) = verdict.map_or_else(never, |verdict| (verdict.name(), verdict.sentence()));
                Look { state, sentence, lock: Some(lock) }
            }
        };
        let changed = last.is_none_or(|last| last.state != look.state || last.holders() != look.holders());
        let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        match output {
            Output::Terminal => {
                let screen = match &mut screen {
                    Some(screen) => screen,
                    None => screen.insert(Screen::open()?),
                };
                if changed {
                    screen.note(format!("{}  {:12}  {}", &now[11..19], look.state.replace('_', " "), look.who()));
                }
                screen.draw(look.heading(&key), look.lock.as_ref().and_then(Lock::ttl).unwrap_or_default())?;
            }
            Output::Json if changed => {
                let line = json!({ "time": now, "state": look.state, "message": look.sentence, "lock": look.lock });
                output::print(&output::json(&line))?;
            }
            Output::Plain if changed => {
                output::print(&format!("{now}\t{}\t{}", output::tame(&look.sentence), look.who()))?;
            }
            _ => {}
        }
        last = Some(look);
        match args.limit.unwrap_or(Duration::MAX).checked_sub(start.elapsed()) {
            Some(left) => tokio::time::sleep(args.interval.min(left)).await,
            None => return Ok(exit::OK),
        }
    }
}

struct Look {
    state: &'static str,
    sentence: String,
    lock: Option<Lock>,
}

impl Look {
    fn holders(&self) -> &[Holder] {
        self.lock.as_ref().map_or(&[], |lock| &lock.holders)
    }

    fn who(&self) -> String {
        let describe = |holder: &Holder| {
            let language = holder.language.map(|language| format!("{language}, ")).unwrap_or_default();
            format!("{} ({language}count {})", escaped(&holder.owner), holder.count)
        };
        self.holders().iter().map(describe).collect::<Vec<_>>().join(", ")
    }

    fn heading(&self, key: &[u8]) -> Vec<String> {
        let facts = self.lock.as_ref().map(|lock| format!("  {}  {}", <&str>::from(lock.kind), lock.ttl_text()));
        let sentence = style(output::tame(&self.sentence));
        let sentence = match self.state {
            "renewed" => sentence.green(),
            "running_down" => sentence.yellow(),
            "no_ttl" | "unknown" => sentence.red(),
            _ => sentence,
        };
        vec![format!("{}{}", style(escaped(key)).bold(), facts.unwrap_or_default()), self.who(), sentence.to_string()]
    }
}
