//! What is refused before any write, and who may read what afterwards.

use postgres::{Client, NoTls};
use upcaster::{PostgresStore, TriggerChoice};

use super::{DOC, Database, PLAIN, SERVER, assert_has, roll_back, to_2, trigger};
use crate::support::TO_2;

impl Database {
    /// Roles belong to the server, so each has the database's name in its own.
    fn role(&self, name: &str, options: &str) -> String {
        let role = format!("{}_{name}", self.name);
        self.sql(&format!("CREATE ROLE {role} LOGIN {options}"));
        role
    }

    fn store_as(&self, role: &str) -> PostgresStore<'static> {
        PostgresStore::open(&SERVER.url(role, &self.name), "t", "doc").unwrap()
    }

    /// How many parts of the originals a role can see, if it may ask.
    fn originals_seen_by(&self, role: &str) -> Option<i64> {
        let table = self.rows("SELECT tablename FROM pg_tables WHERE tablename LIKE 'originals%'");
        let mut client = Client::connect(&SERVER.url(role, &self.name), NoTls).unwrap();
        let count = client.query_one(&format!("SELECT count(*) FROM upcaster.{}", table[0]), &[]);
        count.ok().map(|row| row.get(0))
    }
}

#[test]
fn a_table_that_cannot_be_a_store_is_explained() {
    let db = Database::new(DOC, "");
    for (statements, cause) in [
        (
            "CREATE SCHEMA aside; CREATE TABLE aside.t ()",
            "no table `t`; did you mean `aside.t`?",
        ),
        ("CREATE VIEW t AS SELECT 1 AS doc", "is a view"),
        ("CREATE TABLE t (id int UNIQUE, doc jsonb)", "has no key"),
        (
            "CREATE TABLE t (id int PRIMARY KEY, docs jsonb)",
            "did you mean `docs`?",
        ),
        (
            "CREATE TABLE t (id int PRIMARY KEY, doc xml)",
            "is of the type xml",
        ),
        (
            "CREATE TABLE t (doc text PRIMARY KEY)",
            "part of the primary key",
        ),
        (
            &format!("{PLAIN}; CREATE TABLE heir () INHERITS (t)"),
            "inherit from it",
        ),
        (
            &format!("{PLAIN}; CREATE RULE r AS ON UPDATE TO t DO INSTEAD NOTHING"),
            "has a rule",
        ),
    ] {
        db.reset(statements);
        assert_has(to_2(&mut db.store()).unwrap_err(), cause);
        assert!(!db.has_ledger());
    }
    db.reset("");
    db.run(TO_2).exits(2).says("no table `t`");
    db.set(&format!("{DOC}optional = true"));
    db.ok(TO_2);
    assert!(!db.has_ledger());
}

#[test]
fn each_missing_privilege_is_named_before_anything_is_written() {
    let db = Database::numbered("", 2);
    let (role, before) = (db.role("app", ""), db.everything());
    for (cause, grant) in [
        ("privilege SELECT on `public.t`", "SELECT ON t".to_owned()),
        ("privilege UPDATE on `public.t`", "UPDATE ON t".to_owned()),
        ("privilege DELETE on `public.t`", "DELETE ON t".to_owned()),
        (
            "permission denied for database",
            format!("CREATE ON DATABASE {}", db.name),
        ),
    ] {
        let error = to_2(&mut db.store_as(&role)).unwrap_err();
        assert!(error.is_refusal(), "{error}");
        assert_has(error, cause);
        assert!(db.everything() == before && !db.has_ledger());
        db.sql(&format!("GRANT {grant} TO {role}"));
    }
    db.there_and_back(&mut db.store_as(&role), |report| {
        assert_eq!(report.counts().changed, 2)
    });

    db.sql(&trigger("touch", "BEFORE UPDATE", "RETURN new"));
    let error = to_2(&mut db.store_as(&role).trigger("touch", TriggerChoice::Skip));
    assert_has(error.unwrap_err(), "only the table's owner may skip");
}

#[test]
fn row_security_never_makes_a_migration_partial() {
    let db = Database::numbered("", 4);
    let [owner, tenant, trusted] = [("owner", ""), ("tenant", ""), ("trusted", "BYPASSRLS")]
        .map(|(name, options)| db.role(name, options));
    db.sql(&format!(
        "ALTER TABLE t OWNER TO {owner}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY half ON t USING (id < 3);
         GRANT ALL ON t TO {tenant}, {trusted}; GRANT CREATE ON DATABASE {} TO PUBLIC",
        db.name
    ));
    for role in [&tenant, &owner] {
        assert_has(
            to_2(&mut db.store_as(role)).unwrap_err(),
            "has row security",
        );
    }
    assert_eq!(
        to_2(&mut db.store_as(&trusted)).unwrap().counts().changed,
        4
    );
    db.sql(&format!(
        "GRANT USAGE ON SCHEMA upcaster TO {tenant}; GRANT SELECT ON ALL TABLES IN SCHEMA upcaster TO {tenant}"
    ));
    assert_eq!(db.originals_seen_by(&tenant), Some(0));
    roll_back(&mut db.store_as(&trusted), false).unwrap();
}

#[test]
fn after_an_administrators_run_the_originals_are_the_owners_alone() {
    let db = Database::numbered("", 2);
    let [owner, analyst] = ["owner", "analyst"].map(|name| db.role(name, ""));
    db.sql(&format!(
        "ALTER TABLE t OWNER TO {owner};
         ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO PUBLIC;
         ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC, {analyst}"
    ));
    to_2(&mut db.store()).unwrap();
    assert_eq!(db.originals_seen_by(&analyst), None);
    assert_eq!(db.originals_seen_by(&owner), Some(1));
    roll_back(&mut db.store_as(&owner), false).unwrap();
}

#[test]
fn two_roles_in_one_run_are_told_so_and_do_not_wait_for_each_other() {
    let db = Database::numbered("", 1);
    db.sql("CREATE TABLE u (LIKE t INCLUDING ALL)");
    let url = SERVER.url(&db.role("other", "SUPERUSER"), &db.name);
    db.set(&format!(
        "{DOC}[stores.u]\ndomain = 'probe'\npostgres = '{url}'\n{DOC}"
    ));
    db.changes_nothing(TO_2, 2).says("connects as another role");
}

#[test]
fn one_connection_and_no_snapshot_are_enough_for_two_stores() {
    let db = Database::numbered("", 5000);
    db.sql(&format!(
        "CREATE ROLE frugal LOGIN CONNECTION LIMIT 1; GRANT CREATE ON DATABASE {} TO frugal;
         CREATE TABLE s (LIKE t INCLUDING ALL); GRANT ALL ON s, t TO frugal;
         REVOKE EXECUTE ON FUNCTION pg_export_snapshot FROM PUBLIC",
        db.name
    ));
    let url = super::SERVER.url("frugal", &db.name);
    let second = format!("{DOC}[stores.s]\ndomain = 'probe'\npostgres = '{url}'\n{DOC}");
    db.set_url(&url, &second);
    db.ok("migrate --yes --from 1 --to 2");
    assert_eq!(db.rows("SELECT count(*) FROM t WHERE doc ? 'b'"), ["5000"]);
}
