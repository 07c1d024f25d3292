//! The sanity check: a step must get its own examples right before it meets real records.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde_json::Value;

use crate::declared::{Applied, Subject};
use crate::engine::{check_reply, write_context};
use crate::error::Result;
use crate::manifest::{Action, Example, Step};
use crate::registry::Registry;
use crate::resolve::StepId;
use crate::route::Runners;
use crate::sandbox::{Calls, Outcome};
use crate::text::{hex, shorten};

/// A step's result: the record, or nothing if it was dropped.
type Answer = Result<Option<Vec<u8>>, String>;

pub fn check(id: StepId, runners: &mut Runners) -> Result<()> {
    let registry = Arc::clone(&runners.registry);
    let (step, source) = (registry.step(id), &registry.plugins[id.plugin].source);
    let failed = |problem: String| {
        let step = step.label();
        source.error(format!("the step {step} fails its sanity check: {problem}"))
    };
    match step.action {
        Action::Function => {
            (runners.get(id.plugin)?.start()).map_err(|stop| source.stopped(stop))?
        }
        Action::Edit(_) => {}
        Action::Derived(_) | Action::Whole(_) => return Ok(()),
    }
    let limit = registry.compiler.settings.limits.record_bytes;
    let mut answer = |old: &[u8]| -> Result<Answer> {
        if let Action::Edit(edit) = &step.action {
            let (subject, mut new) = (
                Subject {
                    path: None,
                    body: old,
                },
                Vec::new(),
            );
            let applied = edit.apply(subject, step.check.as_ref(), limit, &mut new);
            return Ok(applied.map(|applied| {
                Some(if applied == Applied::Changed {
                    new
                } else {
                    old.to_vec()
                })
            }));
        }
        let mut answer = Ok(None);
        let ran = runners
            .get(id.plugin)?
            .run(id.index as u32, &call(step, old), |_, reply| {
                let reply = check_reply(step, || old, reply)
                    .map_err(|fault| fault.cause.replacen('\0', "; it had printed: ", 1));
                answer = reply.map(|reply| match reply.outcome {
                    Outcome::Unchanged => Some(old.to_vec()),
                    Outcome::Replaced(new) => Some(new.to_vec()),
                    Outcome::Dropped => None,
                });
                ControlFlow::Continue(())
            });
        ran.map_err(|stop| source.stopped(stop))?;
        Ok(answer)
    };

    for (number, example) in (1..).zip(&step.examples) {
        let new = answer(&example.old)?
            .map_err(|cause| failed(format!("example {number} fails: {cause}")))?;
        if !matches(example, new.as_deref()) {
            let [new, expected] = [&new, &example.new].map(|side| show(example, side.as_deref()));
            return Err(failed(format!(
                "example {number} gives {new}, not {expected}; correct the step or the example"
            )));
        }
    }
    if let Some(zeros) = zero_record(&registry, step) {
        let size = zeros.len();
        answer(&zeros)?.map_err(|cause| {
            failed(format!(
                "{size} zero bytes fail: {cause}; if they are no valid record, set `zero_check` to false"
            ))
        })?;
    }
    Ok(())
}

/// The record of zero bytes that a step must take, if any.
pub fn zero_record(registry: &Registry, step: &Step) -> Option<Vec<u8>> {
    let limit = registry.compiler.settings.limits.record_bytes;
    let size = step
        .old_size
        .filter(|size| step.zero_check != Some(false) && *size <= limit);
    size.map(|size| vec![0; size])
}

fn call(step: &Step, old: &[u8]) -> Calls {
    let mut context = String::new();
    if step.context
        && let Some(from) = step.from_version.lowest()
    {
        write_context(&mut context, "example", &from.to_json());
    }
    let mut calls = Calls::default();
    calls.push(old, &context);
    calls
}

pub fn matches(example: &Example, new: Option<&[u8]>) -> bool {
    let expected = example.new.as_deref();
    expected == new
        || (example.is_json && expected.zip(new).is_some_and(|(a, b)| is_same_json(a, b)))
}

pub fn is_same_json(a: &[u8], b: &[u8]) -> bool {
    let [a, b] = [a, b].map(|text| serde_json::from_slice::<Value>(text).ok());
    a.zip(b).is_some_and(|(a, b)| same_json(&a, &b))
}

/// Ignores the order of members, and whether a whole number is written with a fraction.
fn same_json(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_json(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            let same_member = |(name, a)| b.get(name).is_some_and(|b| same_json(a, b));
            a.len() == b.len() && a.iter().all(same_member)
        }
        _ => a == b,
    }
}

fn show(example: &Example, record: Option<&[u8]>) -> String {
    let text = match record {
        None => "a dropped record".to_owned(),
        Some(bytes) if example.is_json => String::from_utf8_lossy(bytes).into_owned(),
        Some(bytes) => hex(bytes),
    };
    shorten(text, 400)
}
