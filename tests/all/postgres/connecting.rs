//! URLs, passwords, TLS, and a connection that the application lends.

use std::net::TcpListener;

use upcaster::{Job, Mode, PostgresStore};

use super::server::Server;
use super::{DOC, Database, PROBE, SERVER, assert_has, certify, to_2, trigger};
use crate::support::{Ran, Site, TO_2};

fn failure_of(url: &str) -> String {
    let error = PostgresStore::open(url, "t", "doc").err().expect(url);
    format!(
        "{error} {error:?} {}",
        serde_json::to_string(&error).unwrap()
    )
}

#[test]
fn a_wrong_url_is_explained_and_never_shows_its_password() {
    // It answers nobody, and keeps its port from anyone else.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let ours = format!("127.0.0.1:{}", SERVER.port);
    for (url, cause) in [
        (format!("postgres://u:hunter2@{silent}/d"), "check the URL"),
        (
            format!("postgres://{silent}/d?user=u&password=hunter2"),
            "check the URL",
        ),
        (
            format!("postgres://postgres:hunter2@{ours}/absent"),
            r#""absent" does not exist"#,
        ),
        (
            format!("postgres://secretive:hunter2@{ours}/postgres"),
            "authentication failed",
        ),
        (
            format!("postgres://u:a@hunter2@{silent}/d"),
            "write @ as %40",
        ),
        (format!("postgres://u:1/hunter2@{silent}/d"), "/ as %2F"),
        (
            format!("postgres://{silent}/d?password=a&hunter2"),
            "write & as %26",
        ),
        (
            format!("postgres://u:hunter2@{silent}/d?sslmod=require"),
            "did you mean `sslmode`?",
        ),
        (
            format!("postgres://u:hunter2@{silent}/d?sslmode=yes"),
            "must be disable, prefer",
        ),
        (
            format!("mysql://u:hunter2@{silent}/d"),
            "write it as postgres://",
        ),
        ("postgres://u:hunter2".to_owned(), "`port`"),
        ("postgres://u:hunter2@/d".to_owned(), "names no host"),
    ] {
        let failure = failure_of(&url);
        assert_has(&failure, cause);
        assert!(!failure.contains("hunter2"), "{failure}");
    }
    let site = Site::empty();
    for key in ["postgres_env", "sqlite"] {
        site.configure(&format!(
            "[stores.t]\n{key} = 'postgres://u:hunter2@{silent}/d'"
        ));
        let ran = site.run("history").exits(2).says("`postgres`");
        assert!(!format!("{ran:?}").contains("hunter2"), "{ran:?}");
    }
}

#[test]
fn a_password_reaches_no_output_no_file_and_no_history() {
    let db = Database::numbered("", 2);
    db.sql("SET password_encryption = 'scram-sha-256'; CREATE ROLE secretive LOGIN SUPERUSER PASSWORD 'hunter2/@'");
    let url = SERVER.url("secretive:hunter2%2F%40", &db.name);
    let site = Site::new("probe", "");
    std::fs::remove_file(site.path("upcaster.toml")).unwrap();
    let mut seen = format!(
        "{:?}",
        site.ok(&format!("init {url} --json")).says("PGPASSWORD")
    );
    let project = site.read("upcaster.toml");
    assert_has(&project, "table = \"public.t\"\ncolumn = \"doc\"");
    site.write(
        "upcaster.toml",
        project.replace("domain = \"t\"", "domain = \"probe\""),
    );
    site.run("status").exits(1).says("PGPASSWORD");
    let output = site
        .command("migrate --from 1 --dry-run")
        .env("PGPASSWORD", "hunter2/@")
        .output();
    Ran::from(output.unwrap()).exits(0);

    db.set_url(&url, DOC);
    for arguments in ["plan --from 1 --out plan.json", TO_2, "history --json"] {
        seen += &format!("{:?}", db.ok(arguments));
    }
    seen += &[project, db.read("plan.json")].concat();
    seen += &db.rows("SELECT * FROM upcaster.history").concat();
    assert!(!seen.contains("hunter2"), "{seen}");
}

#[test]
fn each_sslmode_trusts_what_libpq_would() {
    let db = Database::new(
        "",
        "CREATE ROLE certified LOGIN SUPERUSER; CREATE ROLE unencrypted LOGIN SUPERUSER",
    );
    let (port, folder) = (SERVER.port, SERVER.folder.display());
    let url = |user: &str, host: &str, parameters: &str| {
        let parameters = parameters.replace('~', &folder.to_string());
        format!(
            "postgres://{user}@{host}:{port}/{}?hostaddr=127.0.0.1&{parameters}",
            db.name
        )
    };
    let identity = "sslcert=~/certified.crt&sslkey=~/certified.key";
    for (n, (user, host, parameters, encrypted)) in [
        ("postgres", "other.test", "sslmode=disable", "f"),
        ("postgres", "other.test", "sslmode=prefer", "t"),
        ("unencrypted", "other.test", "sslmode=prefer", "f"),
        ("postgres", "other.test", "sslmode=require", "t"),
        (
            "postgres",
            "other.test",
            "sslmode=verify-ca&sslrootcert=~/ca.crt",
            "t",
        ),
        (
            "postgres",
            "db.test",
            "sslmode=verify-full&sslrootcert=~/ca.crt",
            "t",
        ),
        (
            "certified",
            "db.test",
            &format!("sslmode=require&{identity}"),
            "t",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let url = url(user, host, &format!("{parameters}&application_name=tls{n}"));
        let _store = PostgresStore::open(&url, "t", "doc").unwrap();
        let ssl = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)";
        assert_eq!(
            db.rows(&format!("{ssl} WHERE application_name = 'tls{n}'")),
            [encrypted],
            "{url}"
        );
    }
    for (user, host, parameters, cause) in [
        (
            "unencrypted",
            "db.test",
            "sslmode=require",
            "rejects connection",
        ),
        (
            "postgres",
            "db.test",
            "sslmode=require&sslrootcert=~/stranger.crt",
            "UnknownIssuer",
        ),
        (
            "postgres",
            "db.test",
            "sslmode=verify-ca&sslrootcert=~/stranger.crt",
            "UnknownIssuer",
        ),
        (
            "postgres",
            "other.test",
            "sslmode=verify-full&sslrootcert=~/ca.crt",
            "not valid for name",
        ),
        ("postgres", "db.test", "sslrootcert=system", "UnknownIssuer"),
        (
            "postgres",
            "db.test",
            "sslmode=require&sslrootcert=system",
            "only with",
        ),
        (
            "postgres",
            "db.test",
            "sslmode=verify-full&sslrootcert=~/absent",
            "cannot read",
        ),
    ] {
        assert_has(failure_of(&url(user, host, parameters)), cause);
    }
    let socket = format!(
        "postgres://postgres@/{}?host={folder}&port={port}&sslmode=require",
        db.name
    );
    PostgresStore::open(&socket, "t", "doc").unwrap();
}

#[test]
fn a_self_signed_certificate_is_trusted_when_it_is_named() {
    let settings = "ssl=on ssl_cert_file=../own.crt ssl_key_file=../own.key";
    let server = Server::start(settings, |folder| {
        certify(folder, "own", "-addext subjectAltName=IP:127.0.0.1");
        certify(folder, "other", "-addext subjectAltName=IP:127.0.0.1");
    });
    let url = |name: &str| {
        let roots = format!(
            "verify-full&sslrootcert={}/{name}.crt",
            server.folder.display()
        );
        server
            .url("postgres", "postgres")
            .replace("disable", &roots)
    };
    PostgresStore::open(&url("own"), "t", "doc").unwrap();
    assert_has(failure_of(&url("other")), "invalid peer certificate");
}

#[test]
fn a_lent_connection_outlasts_its_own_timeouts_and_gets_its_settings_back() {
    let db = Database::numbered("", 1);
    db.sql(&trigger(
        "slow",
        "BEFORE UPDATE",
        "PERFORM pg_sleep(0.7); RETURN new",
    ));
    let mut client = db.connect();
    let own = "SET statement_timeout = 500; SET idle_in_transaction_session_timeout = 1;
               SET lock_timeout = 1; SET default_transaction_isolation = serializable;
               SET synchronous_commit = off; SET search_path = public, nowhere";
    client.batch_execute(own).unwrap();
    let state = |client: &mut postgres::Client| {
        let sql = "SELECT string_agg(name || setting, ' ') FROM pg_settings WHERE name !~ '[.]'";
        client.query_one(sql, &[]).unwrap().get::<_, String>(0)
    };
    let before = state(&mut client);
    let store = PostgresStore::new(&mut client, "t", "doc");
    to_2(&mut store.trigger("slow", upcaster::TriggerChoice::Fire)).unwrap();
    assert_eq!(db.docs(), [r#"{"b": 1}"#]);
    assert_eq!(state(&mut client), before);
}

#[test]
fn siblings_share_a_lent_connection_which_must_be_outside_a_transaction() {
    let db = Database::numbered("", 1);
    db.sql(r#"ALTER TABLE t ADD other text DEFAULT '{"a":2}'"#);
    let mut client = db.connect();
    client
        .batch_execute("BEGIN; INSERT INTO t VALUES (2, NULL, NULL)")
        .unwrap();
    let error = to_2(&mut PostgresStore::new(&mut client, "t", "doc")).unwrap_err();
    assert_has(error, "within a transaction");
    client.batch_execute("COMMIT").unwrap();

    let mut first = PostgresStore::new(&mut client, "t", "doc");
    let mut second = first.sibling("t", "other");
    let jobs = [&mut first, &mut second].map(|store| Job::new("probe", store).from(1));
    PROBE.run(&mut { jobs }, Mode::Commit).unwrap();
    assert_eq!(
        db.rows("SELECT * FROM t ORDER BY id"),
        [r#"1|{"b": 1}|{"b":2}"#, "2|NULL|NULL"]
    );
}
