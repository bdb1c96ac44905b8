//! From steps to a script call, and from its reply back to each step. `prelude.lua` describes the layout.

use std::sync::LazyLock;

use bytes::Bytes;
use redisson_lock_lua::{Op, SCRIPT, code};

use crate::{Command, Failure, Reply, Router, Step, Value};

static SHA1: LazyLock<String> = LazyLock::new(|| sha1_smol::Sha1::from(SCRIPT).digest().to_string());

pub(super) fn decimal(number: impl itoa::Integer) -> Bytes {
    Bytes::copy_from_slice(itoa::Buffer::new().format(number).as_bytes())
}

/// Moves releases to the front, so that like steps form runs and a freed lock can be taken in the same call.
pub(super) fn order(steps: &mut [Step]) {
    steps.sort_by_key(|step| {
        !matches!(step.op, Op::Release | Op::ReleaseFair | Op::ReleaseRead | Op::ReleaseWrite | Op::ReleaseToken)
    });
}

/// The call that runs `steps`. Unless the script is `cached` on the server, its text is sent.
pub(super) fn encode(steps: &[Step], cached: bool, router: &Router) -> Command {
    let mut plan: Vec<u8> = Vec::with_capacity(8);
    let (mut keys, mut values) = (0, 0);
    for step in steps {
        let shape = [step.op as u8, step.keys.len() as u8, step.args.len() as u8];
        match plan.last_chunk_mut::<4>() {
            Some(run) if run[..3] == shape && run[3] < u8::MAX => run[3] += 1,
            _ => plan.extend(shape.into_iter().chain([1])),
        }
        keys += step.keys.len();
        values += step.args.len();
    }
    let flavours = router.flavours();
    let flavours = match (flavours.plain, flavours.sharded) {
        (true, true) => "b",
        (false, true) => "s",
        _ => "p",
    };
    let (name, script) = if cached { ("EVALSHA", SHA1.as_str()) } else { ("EVAL", SCRIPT) };
    let mut args = Vec::with_capacity(5 + keys + values);
    args.extend([Bytes::from(script), decimal(keys)]);
    args.extend(steps.iter().flat_map(|step| &step.keys).cloned());
    args.extend([plan.into(), flavours.into(), decimal(router.settings().watchdog_timeout.as_millis())]);
    args.extend(steps.iter().flat_map(|step| &step.args).cloned());
    Command { name, args }
}

/// Gives each step its part of the call's reply.
pub(super) fn deliver(steps: impl Iterator<Item = Step>, reply: Value, unacknowledged: bool, router: &Router) {
    let Some(items) = reply.into_list().filter(|items| is_well_formed(items)) else {
        let failure = Failure::Unknown("the server's reply is not the lock script's".into());
        return steps.for_each(|step| step.finish(Err(failure.clone())));
    };
    let mut items = items.into_iter().peekable();
    for (position, step) in (0..).zip(steps) {
        let said = items.next_if(|item| item.as_int() == Some(position));
        let said = said.and_then(|_| Some((items.next()?.as_int()?, items.next()?)));
        let (code, value) = said.unwrap_or((code::DONE, Value::Nil));
        let outcome = if code < 0 {
            let text = value.as_bytes().map(|text| String::from_utf8_lossy(text)).unwrap_or_default();
            if text.contains("READONLY") {
                router.suspect();
            }
            Err(Failure::Refused(text.into()))
        } else {
            Ok(Reply { code, value, unacknowledged: unacknowledged && step.replicate })
        };
        step.finish(outcome);
    }
}

/// Silence means success, so a reply that is not wholly understood must grant nothing.
fn is_well_formed(items: &[Value]) -> bool {
    let mut last = -1;
    items.chunks(3).all(|triple| match triple {
        [Value::Int(position), Value::Int(_), _] => std::mem::replace(&mut last, *position) < *position,
        _ => false,
    })
}
