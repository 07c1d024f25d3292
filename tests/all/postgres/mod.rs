//! The PostgreSQL store, on a real server. Each test has a database of its own.

mod access;
mod columns;
mod conformance;
mod connecting;
mod each;
mod interruptions;
mod rows;
mod server;
mod sql_steps;

use std::fs;
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};

use postgres::{Client, SimpleQueryMessage};
use upcaster::store::Store;
use upcaster::{ErrorKind, Job, Migrator, Mode, PostgresStore, Report, Result, RolledBack};

use self::server::{Server, as_owner, succeed};
use crate::support::{Ran, Site, cache, plugin};

/// Roles are trusted, but for these.
const AUTHENTICATION: &str = "
host all secretive 127.0.0.1/32 scram-sha-256
hostssl all certified 127.0.0.1/32 cert
hostssl all unencrypted 127.0.0.1/32 reject
host all all 127.0.0.1/32 trust
local all all trust
";

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let settings = "fsync=off autovacuum=off shared_buffers=32MB max_connections=200 ssl=on \
                    ssl_cert_file=../server.crt ssl_key_file=../server.key ssl_ca_file=../ca.crt";
    Server::start(settings, |folder| {
        fs::write(folder.join("data/pg_hba.conf"), AUTHENTICATION).unwrap();
        let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
        certify(folder, "ca", "");
        certify(folder, "stranger", "");
        certify(folder, "certified", signed);
        certify(
            folder,
            "server",
            &format!("{signed} -addext subjectAltName=DNS:db.test"),
        );
    })
});

fn certify(folder: &Path, name: &str, more: &str) {
    let request = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.crt {more}"
    );
    succeed(as_owner(folder, "openssl").args(request.split_whitespace()));
}

/// For tests of many cases, since the library is much quicker to call than the binary.
static PROBE: LazyLock<Migrator> = LazyLock::new(|| probe().build().unwrap());

fn probe() -> upcaster::MigratorBuilder {
    (Migrator::builder().plugins(plugin("probe"))).cache(Some(cache()))
}

const PLAIN: &str = "CREATE TABLE t (id int PRIMARY KEY, doc jsonb)";
const DOC: &str = "column = 'doc'\n";

/// A database, and a project whose store `t` is in it.
struct Database {
    name: String,
    site: Site,
    client: Mutex<Client>,
}

impl Deref for Database {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Database {
    fn new(settings: &str, statements: &str) -> Self {
        Self::in_encoding("UTF8", settings, statements)
    }

    fn in_encoding(encoding: &str, settings: &str, statements: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("d{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let create = format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING {encoding}");
        SERVER.connect("postgres").batch_execute(&create).unwrap();
        let database = Self {
            client: Mutex::new(SERVER.connect(&name)),
            site: Site::new("probe", ""),
            name,
        };
        database.set(settings);
        database.sql(statements);
        database
    }

    /// Rows with these ids, whose `doc` is `{"a": ID}`.
    fn numbered(settings: &str, rows: usize) -> Self {
        let fill = "INSERT INTO t SELECT n, jsonb_build_object('a', n) FROM generate_series";
        Self::new(settings, &format!("{PLAIN}; {fill}(1, {rows}) n"))
    }

    fn url(&self) -> String {
        SERVER.url("postgres", &self.name)
    }

    fn set(&self, settings: &str) {
        self.set_url(&self.url(), settings);
    }

    fn set_url(&self, url: &str, settings: &str) {
        self.configure(&format!(
            "[stores.t]\ndomain = 'probe'\npostgres = '{url}'\n{settings}"
        ));
    }

    fn connect(&self) -> Client {
        SERVER.connect(&self.name)
    }

    #[track_caller]
    fn sql(&self, statements: &str) {
        self.rows(statements);
    }

    /// Starts again from nothing.
    #[track_caller]
    fn reset(&self, statements: &str) {
        self.sql("DROP SCHEMA IF EXISTS upcaster, public CASCADE; CREATE SCHEMA public");
        self.sql(statements);
    }

    /// Each row as its values joined by `|`.
    #[track_caller]
    fn rows(&self, query: &str) -> Vec<String> {
        let messages = self.client.lock().unwrap().simple_query(query).unwrap();
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                let values = (0..row.len()).map(|n| row.get(n).unwrap_or("NULL"));
                Some(values.collect::<Vec<_>>().join("|"))
            }
            _ => None,
        });
        rows.collect()
    }

    fn docs(&self) -> Vec<String> {
        self.rows("SELECT doc FROM t ORDER BY id")
    }

    /// The columns, triggers and rows of everything that is the application's.
    fn everything(&self) -> Vec<String> {
        let tables = self.rows(
            "SELECT format('SELECT %L, %s FROM %s t ORDER BY t.*::text', c.oid::regclass,
                           string_agg(format('%L, %I', attname || ' ' || atttypid::regtype, attname),
                                      ', ' ORDER BY attname), c.oid::regclass)
             FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
             WHERE relkind = 'r' AND relnamespace::regnamespace::text !~ '^(pg_|information|upcaster)'
             GROUP BY c.oid ORDER BY 1",
        );
        let triggers =
            "SELECT tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal ORDER BY 1, 2";
        let mut all = self.rows(&format!("{}; {triggers}", tables.join("; ")));
        all.sort();
        all
    }

    fn has_ledger(&self) -> bool {
        !(self.rows("SELECT 1 FROM pg_namespace WHERE nspname = 'upcaster'")).is_empty()
    }

    /// Requires a command to end with this status and leave the application's data as it was.
    #[track_caller]
    fn changes_nothing(&self, arguments: &str, status: i32) -> Ran {
        let before = self.everything();
        let ran = self.run(arguments).exits(status);
        assert_eq!(self.everything(), before);
        ran
    }

    fn store(&self) -> PostgresStore<'static> {
        PostgresStore::open(&self.url(), "t", "doc").unwrap()
    }

    fn row_store(&self) -> PostgresStore<'static> {
        PostgresStore::open_rows(&self.url(), "t").unwrap()
    }

    /// Migrates from 1 to 2, calls `inspect`, and requires a rollback to bring everything back.
    #[track_caller]
    fn there_and_back(&self, store: &mut dyn Store, inspect: impl FnOnce(Report)) {
        let before = self.everything();
        inspect(to_2(store).unwrap());
        roll_back(store, false).unwrap();
        assert_eq!(self.everything(), before);
    }

    /// Requires a run to change nothing, and returns each record that failed, as `KEY: CAUSE`.
    #[track_caller]
    fn failures(&self, store: &mut dyn Store) -> Vec<String> {
        let before = self.everything();
        let error = to_2(store).unwrap_err();
        assert_eq!(self.everything(), before);
        let ErrorKind::RecordsFailed(report) = error.kind() else {
            panic!("{error}");
        };
        fs::remove_file(report.stores[0].report_file.as_ref().unwrap()).unwrap();
        let failures = report.stores[0].failures.iter();
        failures
            .map(|failure| format!("{}: {}", failure.key, failure.cause))
            .collect()
    }

    fn wait_until(&self, condition: &str) {
        for _ in 0..6000 {
            if self.rows(&format!("SELECT {condition}")) == ["t"] {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        panic!("never true: {condition}");
    }
}

fn to_2(store: &mut dyn Store) -> Result<Report> {
    let is_stamped = store.versioning().is_none();
    let job = Job::new("probe", store).to(2);
    PROBE.run(
        &mut [if is_stamped { job.from(1) } else { job }],
        Mode::Commit,
    )
}

fn roll_back(store: &mut dyn Store, force: bool) -> Result<RolledBack> {
    let jobs = &mut [Job::new("probe", store)];
    let run = PROBE.last_run(jobs)?;
    Ok(PROBE.rollback(jobs, &run, force)?.remove(0))
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "no `{part}` in: {text}");
}

/// A trigger and its function, both with this name.
fn trigger(name: &str, when: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;
         CREATE TRIGGER {name} {when} ON t FOR EACH ROW EXECUTE FUNCTION {name}();"
    )
}
