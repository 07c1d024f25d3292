//! The WASI functions that have an answer, and the refusal that every other one gets.

use std::time::Duration;

use wasmtime::component::{Resource, Val};
use wasmtime::{Error, Result, StoreContextMut};

use super::world::{INSTEAD, World};
use crate::report::FailureKind;
use crate::sandbox::call::Fault;
use crate::sandbox::guard::Guard;

/// Not zero, which Go takes for a broken clock.
const MONOTONIC_NOW: u64 = 1_000_000_000;
const HASH_SEED: [u64; 2] = [0x243f_6a88_85a3_08d3, 0x1319_8a2e_0370_7344];
const WRITE_BYTES: u64 = 4096;
const MOST_RANDOM_BYTES: u64 = 1 << 16;

/// Every resource. All that one holds is whether waiting for it would end.
pub struct Handle;

type Answer = fn(&mut Request) -> Result<Option<Val>>;

pub fn find(interface: &str, function: &str) -> Answer {
    let (package, _) = interface.split_once('/').unwrap_or_default();
    match (interface, function.trim_start_matches("[method]")) {
        ("cli/environment", "get-environment" | "get-arguments")
        | ("filesystem/preopens", "get-directories") => |_| Ok(Some(Val::List(Vec::new()))),
        ("cli/environment", "initial-cwd")
        | ("cli/terminal-stdin", "get-terminal-stdin")
        | ("cli/terminal-stdout", "get-terminal-stdout")
        | ("cli/terminal-stderr", "get-terminal-stderr") => |_| Ok(Some(Val::Option(None))),
        ("cli/exit", _) => |request| Err(request.refuse("cannot exit", "return an error instead")),

        ("cli/stdin", "get-stdin")
        | ("cli/stdout", "get-stdout")
        | ("cli/stderr", "get-stderr")
        | ("io/streams", "input-stream.subscribe" | "output-stream.subscribe") => {
            |request| request.handle(true)
        }
        (
            "io/streams",
            "input-stream.read"
            | "input-stream.blocking-read"
            | "input-stream.skip"
            | "input-stream.blocking-skip",
        ) => |_| {
            let closed = Val::Variant("closed".into(), None);
            Ok(Some(Val::Result(Err(Some(closed.into())))))
        },
        ("io/streams", "output-stream.check-write") => |_| succeed(Some(Val::U64(WRITE_BYTES))),
        ("io/streams", "output-stream.write" | "output-stream.blocking-write-and-flush") => write,
        ("io/streams", "output-stream.flush" | "output-stream.blocking-flush") => |_| succeed(None),

        ("io/poll", "pollable.ready") => |request| Ok(Some(Val::Bool(request.ready == [true]))),
        ("io/poll", "pollable.block") => |request| poll(request).map(|_| None),
        ("io/poll", "poll") => poll,

        ("clocks/monotonic-clock", "now") => |request| {
            request.world().read_monotonic_clock();
            Ok(Some(Val::U64(MONOTONIC_NOW)))
        },
        ("clocks/monotonic-clock", "resolution") => |_| Ok(Some(Val::U64(1))),
        ("clocks/monotonic-clock", "subscribe-duration") => {
            |request| request.timer(request.number())
        }
        ("clocks/monotonic-clock", "subscribe-instant") => {
            |request| request.timer(request.number().saturating_sub(MONOTONIC_NOW))
        }
        ("clocks/wall-clock", "now") => |request| match request.world().time() {
            Some(time) => datetime(time.as_secs(), time.subsec_nanos()),
            None => Err(request.refuse("has no clock", INSTEAD)),
        },
        ("clocks/wall-clock", "resolution") => |_| datetime(0, 1),

        ("random/insecure-seed", "insecure-seed") => {
            |_| Ok(Some(Val::Tuple(HASH_SEED.map(Val::U64).into())))
        }
        ("random/random", "get-random-bytes")
        | ("random/insecure", "get-insecure-random-bytes") => |request| {
            let bytes = random(request, request.number())?;
            Ok(Some(Val::List(bytes.into_iter().map(Val::U8).collect())))
        },
        ("random/random", "get-random-u64") | ("random/insecure", "get-insecure-random-u64") => {
            |request| {
                let bytes = random(request, 8)?.into_iter();
                let number = bytes.fold(0, |number, byte| number << 8 | u64::from(byte));
                Ok(Some(Val::U64(number)))
            }
        }

        _ => match package {
            "filesystem" => |request| Err(request.refuse("has no files", BRING)),
            "sockets" | "http" => |request| Err(request.refuse("has no network", BRING)),
            _ => |request| Err(request.refuse("cannot use that", "do without it")),
        },
    }
}

const BRING: &str = "build the data into the plugin, or pass it in the run's `parameters`";

pub struct Request<'a> {
    store: StoreContextMut<'a, Guard>,
    function: &'a str,
    arguments: &'a [Val],
    /// For each handle among the arguments, whether it is ready.
    ready: Vec<bool>,
}

impl<'a> Request<'a> {
    pub fn new(
        mut store: StoreContextMut<'a, Guard>,
        function: &'a str,
        arguments: &'a [Val],
    ) -> Result<Self> {
        store.data_mut().world.begin_import();
        let mut ready = Vec::new();
        let values = match arguments {
            [Val::List(values)] => values,
            _ => arguments,
        };
        for value in values {
            // This also ends the borrow, which must not outlast the call.
            if let Val::Resource(handle) = value {
                ready.push(handle.try_into_resource::<Handle>(&mut store)?.rep() != 0);
            }
        }
        Ok(Self {
            store,
            function,
            arguments,
            ready,
        })
    }

    fn world(&mut self) -> &mut World {
        &mut self.store.data_mut().world
    }

    fn number(&self) -> u64 {
        match self.arguments {
            [Val::U64(number)] => *number,
            _ => 0,
        }
    }

    fn handle(&mut self, ready: bool) -> Result<Option<Val>> {
        if !self.world().open_handle() {
            return Err(self.refuse("cannot hold so many handles", "drop them after use"));
        }
        let handle = Resource::<Handle>::new_own(ready.into());
        let handle = handle.try_into_resource_any(&mut self.store)?;
        Ok(Some(Val::Resource(handle)))
    }

    fn timer(&mut self, nanoseconds: u64) -> Result<Option<Val>> {
        let ready = self.world().skips(Duration::from_nanos(nanoseconds));
        self.handle(ready)
    }

    fn refuse(&self, lack: &str, remedy: &str) -> Error {
        let cause = format!("it called `{}`, and a step {lack}; {remedy}", self.function);
        Fault::new(FailureKind::Trap, cause).into()
    }
}

fn succeed(value: Option<Val>) -> Result<Option<Val>> {
    Ok(Some(Val::Result(Ok(value.map(Box::new)))))
}

fn datetime(seconds: u64, nanoseconds: u32) -> Result<Option<Val>> {
    Ok(Some(Val::Record(vec![
        ("seconds".into(), Val::U64(seconds)),
        ("nanoseconds".into(), Val::U32(nanoseconds)),
    ])))
}

fn write(request: &mut Request) -> Result<Option<Val>> {
    if let [_, Val::List(values)] = request.arguments {
        let bytes = values.iter().filter_map(|value| match value {
            Val::U8(byte) => Some(*byte),
            _ => None,
        });
        request.world().print(bytes);
    }
    succeed(None)
}

fn poll(request: &mut Request) -> Result<Option<Val>> {
    let places = (0..).zip(&request.ready).filter(|(_, ready)| **ready);
    let places: Vec<_> = places.map(|(place, _)| Val::U32(place)).collect();
    if places.is_empty() {
        return Err(request.refuse("cannot wait", "remove the sleep or the timer"));
    }
    Ok(Some(Val::List(places)))
}

fn random(request: &mut Request, size: u64) -> Result<Vec<u8>> {
    let bytes = (size <= MOST_RANDOM_BYTES).then(|| request.world().random(size as usize));
    (bytes.flatten()).ok_or_else(|| request.refuse("has no randomness", INSTEAD))
}
