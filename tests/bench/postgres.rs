//! PostgreSQL: the real binary beside the server's own `UPDATE`, and beside a script.

#[path = "../all/postgres/server.rs"]
mod server;

use std::io::{BufWriter, Write};
use std::time::Instant;

use postgres::Client;
use wasmtime::{Result, ensure};

use self::server::Server;
use crate::Target::{AtLeast, AtMost};
use crate::peers::{python, seconds};
use crate::stores::{MIGRATE, ROUNDS, Site, median};
use crate::{judge, players};

const ROWS: u64 = 1_000_000;

/// No checkpoint and no vacuum falls into one contestant's time.
const SETTINGS: &str = "shared_buffers=1GB max_wal_size=8GB checkpoint_timeout=1h autovacuum=off";

const UPDATE: &str = r#"UPDATE player SET doc = '{"shield":0}'
                        || jsonb_set(doc, '{health}', to_jsonb((doc -> 'health')::float8 / 100))"#;

pub fn run() -> Result<()> {
    println!("A million rows of jsonb in PostgreSQL, median of {ROUNDS}");
    let server = Server::start(SETTINGS, |_| ());
    let (mut client, url) = (
        server.connect("postgres"),
        server.url("postgres", "postgres"),
    );
    let site = Site::of(&format!("postgres = '{url}'\ncolumn = 'doc'"))?;
    load(&mut client)?;
    let script = |way: &str| {
        let file = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../tests/bench/peers/psycopg_script.py"
        );
        let status = python()?.args(["-I", file, &url, way]).status()?;
        ensure!(status.success(), "Python failed");
        Ok(())
    };
    let contestants: [(&str, &dyn Fn() -> Result<()>); _] = [
        ("UPDATE ... jsonb_set", &|| {
            Ok(server.connect("postgres").batch_execute(UPDATE)?)
        }),
        ("psycopg, executemany", &|| script("executemany")),
        ("psycopg, UPDATE FROM unnest", &|| script("unnest")),
        ("migrate", &|| seconds(&mut site.command(MIGRATE)).map(drop)),
    ];

    let (mut times, mut rollbacks, mut agreed) = ([const { Vec::new() }; 4], Vec::new(), None);
    for _ in 0..ROUNDS {
        let mut before = String::new();
        for ((name, run), times) in contestants.iter().zip(&mut times) {
            reset(&mut client, ROWS)?;
            before = digest(&mut client)?;
            let start = Instant::now();
            run()?;
            times.push(start.elapsed().as_secs_f64());
            let after = digest(&mut client)?;
            let is_right = after != before && after == *agreed.get_or_insert(after.clone());
            ensure!(is_right, "the results of {name} differ");
        }
        rollbacks.push(seconds(&mut site.command("rollback --yes"))?);
        ensure!(digest(&mut client)? == before, "the rollback differs");
    }
    let times = times.map(median);
    let names = contestants
        .iter()
        .map(|(name, _)| *name)
        .chain(["rollback"]);
    for (name, time) in names.zip(times.into_iter().chain([median(rollbacks)])) {
        println!("  {name:<44} {time:>9.2} s");
    }
    let [update, executemany, _, migrate] = times;
    judge("migrate / UPDATE", migrate / update, AtMost(1.5));
    judge(
        "psycopg, executemany / migrate",
        executemany / migrate,
        AtLeast(3.0),
    );

    println!("Peak memory, PostgreSQL");
    let mut peaks = Vec::new();
    for rows in [ROWS / 10, ROWS] {
        reset(&mut client, rows)?;
        let peak = site.upcaster(MIGRATE)?.peak_kib;
        println!(
            "  {:<44} {:>9.1} MiB",
            format!("{rows} rows"),
            peak / 1024.0
        );
        peaks.push(peak);
    }
    judge("larger / smaller", peaks[1] / peaks[0], AtMost(1.25));
    Ok(())
}

fn load(client: &mut Client) -> Result<()> {
    client.batch_execute("CREATE UNLOGGED TABLE pristine (id bigint, doc jsonb)")?;
    let mut copy = client.copy_in("COPY pristine FROM STDIN")?;
    let mut lines = BufWriter::new(&mut copy);
    (0..ROWS).try_for_each(|id| writeln!(lines, "{id}\t{}", players::json(id)))?;
    lines.flush()?;
    drop(lines);
    copy.finish()?;
    Ok(())
}

fn reset(client: &mut Client, rows: u64) -> Result<()> {
    client.batch_execute(&format!(
        "DROP SCHEMA IF EXISTS upcaster CASCADE; DROP TABLE IF EXISTS player;
         CREATE TABLE player AS SELECT * FROM pristine WHERE id < {rows} ORDER BY id;
         ALTER TABLE player ADD PRIMARY KEY (id)"
    ))?;
    client.batch_execute("VACUUM ANALYZE player")?;
    Ok(client.batch_execute("CHECKPOINT")?)
}

/// Of the values, since Python writes the number 1 as `1.0`.
fn digest(client: &mut Client) -> Result<String> {
    let sql = "SELECT sum(jsonb_hash_extended(doc, id))::text FROM player";
    Ok(client.query_one(sql, &[])?.get(0))
}
