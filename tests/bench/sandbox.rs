//! The cost of isolating each record, beside plain wasmtime with and without isolation.

use std::hint::black_box;
use std::time::{Duration, Instant};

use upcaster::{Fate, Migrator};
use wasmtime::component::{Component, Linker};
use wasmtime::{
    Config, Enabled, Engine, PoolingAllocationConfig, Result, Store, ensure, format_err,
};

use crate::Target::{AtLeast, AtMost};
use crate::{judge, players, plugin};

wasmtime::component::bindgen!({ path: "../wit/1.0.0", world: "plugin" });

use exports::upcaster::plugin::migrations::Outcome;

pub const RECORDS: u64 = 4000;
const ROUNDS: usize = 15;
const ROUND_TIME: Duration = Duration::from_millis(40);

pub struct Case<'a> {
    pub plugin: &'a str,
    pub domain: &'a str,
    pub step: u32,
    pub records: Vec<Vec<u8>>,
}

/// Nanoseconds per record.
struct Times {
    rewind: f64,
    reused: f64,
    fresh: f64,
    single: f64,
}

pub fn run() -> Result<()> {
    println!("8 to 12 bytes, per record on one thread");
    let times = measure(&Case {
        plugin: "player",
        domain: "stats",
        step: 2,
        records: (0..RECORDS).map(players::stats).collect(),
    })?;
    judge(
        "reused instance / rewind",
        times.reused / times.rewind,
        AtLeast(3.0),
    );
    judge(
        "fresh instance / rewind",
        times.fresh / times.rewind,
        AtLeast(100.0),
    );

    println!("Typed JSON of 233 bytes, per record on one thread");
    let times = measure(&Case {
        plugin: "fixtures/typed",
        domain: "player",
        step: 0,
        records: (0..RECORDS).map(|id| players::json(id).into()).collect(),
    })?;
    judge(
        "rewind / reused instance",
        times.rewind / times.reused,
        AtMost(1.3),
    );
    judge(
        "fresh instance / rewind",
        times.fresh / times.rewind,
        AtLeast(5.0),
    );
    judge(
        "one record at a time / reused instance",
        times.single / times.reused,
        AtMost(1.5),
    );
    Ok(())
}

type Sink<'a> = &'a mut dyn FnMut(&[u8]);
pub type Way<'a> = Box<dyn FnMut(Sink) -> Result<()> + 'a>;

fn measure(case: &Case) -> Result<Times> {
    let mut ways: [(&str, Way); 5] = [
        ("upcaster, rewind", upcaster(case, false)?),
        ("wasmtime, reused instance (not isolated)", reused(case)?),
        ("wasmtime, fresh instance from a pool", fresh(case)?),
        ("upcaster, one record at a time", one_at_a_time(case)?),
        ("upcaster, fresh path", upcaster(case, true)?),
    ];
    let best = best_times(case, &mut ways, <[u8]>::to_vec)?;
    Ok(Times {
        rewind: best[0],
        reused: best[1],
        fresh: best[2],
        single: best[3],
    })
}

/// Prints and returns the nanoseconds per record of each way. All must give the same `meaning`.
pub fn best_times<T: PartialEq>(
    case: &Case,
    ways: &mut [(&str, Way)],
    meaning: fn(&[u8]) -> T,
) -> Result<Vec<f64>> {
    let mut results = Vec::new();
    for (_, way) in ways.iter_mut() {
        let mut all = Vec::new();
        way(&mut |record| all.push(meaning(record)))?;
        results.push(all);
    }
    let complete = results[0].len() == case.records.len();
    ensure!(
        complete && results.iter().all(|all| *all == results[0]),
        "the results differ"
    );

    // In turns, so that a busy moment on the machine costs each the same.
    let mut best = vec![f64::MAX; ways.len()];
    for _ in 0..ROUNDS {
        for ((_, way), best) in ways.iter_mut().zip(&mut best) {
            let (start, mut records) = (Instant::now(), 0);
            while start.elapsed() < ROUND_TIME {
                way(&mut |record| _ = black_box(record))?;
                records += case.records.len();
            }
            *best = best.min(start.elapsed().as_nanos() as f64 / records as f64);
        }
    }
    for ((name, _), time) in ways.iter().zip(&best) {
        println!("  {name:<44} {time:>9.0} ns");
    }
    Ok(best)
}

fn migrator(case: &Case, fresh: bool) -> Result<Migrator> {
    let builder = Migrator::builder().plugins(plugin(case.plugin)).cache(None);
    Ok(builder.fresh_instances(fresh).build()?)
}

pub fn upcaster<'a>(case: &'a Case, fresh: bool) -> Result<Way<'a>> {
    let migrator = migrator(case, fresh)?;
    Ok(Box::new(move |sink| {
        let records = case.records.iter().map(|record| ("", &record[..]));
        Ok(migrator.upcast_each(case.domain, 1, records, |fate| {
            if let Fate::Migrated(record, _) = fate {
                sink(record);
            }
        })?)
    }))
}

pub fn one_at_a_time<'a>(case: &'a Case) -> Result<Way<'a>> {
    let migrator = migrator(case, false)?;
    Ok(Box::new(move |sink| {
        for record in &case.records {
            sink(&migrator.upcast(case.domain, 1, record)?);
        }
        Ok(())
    }))
}

/// Interruptible and deterministic, as any host of untrusted steps must be.
fn compile(case: &Case, config: &mut Config) -> Result<PluginPre<()>> {
    config
        .epoch_interruption(true)
        .cranelift_nan_canonicalization(true);
    let engine = Engine::new(config)?;
    let component = Component::from_file(&engine, plugin(case.plugin))?;
    PluginPre::new(Linker::new(&engine).instantiate_pre(&component)?)
}

struct Instance(Store<()>, Plugin);

impl Instance {
    fn new(compiled: &PluginPre<()>) -> Result<Self> {
        let mut store = Store::new(compiled.engine(), ());
        store.set_epoch_deadline(1);
        let plugin = compiled.instantiate(&mut store)?;
        let prepared = (plugin.upcaster_plugin_migrations()).call_prepare(&mut store, "{}")?;
        prepared.map_err(|error| format_err!(error))?;
        Ok(Self(store, plugin))
    }

    fn migrate(&mut self, step: u32, record: &[u8], sink: Sink) -> Result<()> {
        let migrations = self.1.upcaster_plugin_migrations();
        let migrated = migrations.call_migrate(&mut self.0, step, record, "")?;
        if let Outcome::Replaced(record) = migrated.map_err(|error| format_err!(error))?.outcome {
            sink(&record);
        }
        Ok(())
    }
}

pub fn reused<'a>(case: &'a Case) -> Result<Way<'a>> {
    let mut instance = Instance::new(&compile(case, &mut Config::new())?)?;
    Ok(Box::new(move |sink| {
        (case.records.iter()).try_for_each(|record| instance.migrate(case.step, record, sink))
    }))
}

/// As fast as wasmtime can make it: pooled, with pages kept resident and only dirty ones reset.
pub fn fresh<'a>(case: &'a Case) -> Result<Way<'a>> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_memories(4).total_tables(16).total_gc_heaps(4);
    pool.linear_memory_keep_resident(64 << 20)
        .table_keep_resident(1 << 16);
    pool.table_elements(1 << 17);
    pool.pagemap_scan(Enabled::Auto);
    let compiled = compile(case, Config::new().allocation_strategy(pool))?;
    Ok(Box::new(move |sink| {
        let mut records = case.records.iter();
        records.try_for_each(|record| Instance::new(&compiled)?.migrate(case.step, record, sink))
    }))
}
