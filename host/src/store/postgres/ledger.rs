//! The schema `upcaster`: stamps, history, and each store's originals.

use std::io::Write;

use postgres::types::Type;

use super::fault::Unable;
use super::session::Session;
use super::settings::literal;
use super::table::Table;
use crate::error::{Cannot, Result};
use crate::history::{Attempt, Stamp};

/// A condition on a row of the shared tables, that it is the store's.
pub const OF_STORE: &str = "schema_name = $1 AND table_name = $2 AND column_name = $3";

const STORE: &str =
    "schema_name text NOT NULL, table_name text NOT NULL, column_name text NOT NULL";

/// Each table that the stores share, its further columns, and its key.
const SHARED: [(&str, &str, &str); 3] = [
    ("stamps", "stamp text NOT NULL", ""),
    (
        "history",
        "number bigint, attempt text NOT NULL",
        ", number",
    ),
    (
        "sql",
        "number bigint NOT NULL, place bigint, id text NOT NULL, checksum text NOT NULL,
         ran boolean NOT NULL, undo_sql text, other_tables text",
        ", place",
    ),
];

pub struct Ledger<'a, 'c> {
    pub session: &'a Session<'c>,
    pub table: &'a Table,
}

/// The name of a store's own table of originals, which needs no quotes.
pub fn originals_of(table: &Table) -> String {
    let store = [&*table.name.schema, &table.name.table, table.column_name()];
    let plain = |c: char| match c.is_ascii_alphanumeric() {
        true => c.to_ascii_lowercase(),
        false => '_',
    };
    let readable: String = store[1].chars().take(32).map(plain).collect();
    let hash = xxhash_rust::xxh3::xxh3_64(store.join("\0").as_bytes());
    format!("originals_{readable}_{hash:016x}")
}

impl Ledger<'_, '_> {
    /// The parameters of [`OF_STORE`], and then these.
    pub fn store_and<'p>(&'p self, more: &[&'p str]) -> Vec<&'p str> {
        let name = &self.table.name;
        [
            &[&*name.schema, &name.table, self.table.column_name()],
            more,
        ]
        .concat()
    }

    /// Asks the catalogue, since looking a name up takes a privilege on its schema.
    fn has(&self, table: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE nspname = 'upcaster' AND relname = $1::name";
        Ok(!self.session.rows(sql, &[table], |_| Ok(()))?.is_empty())
    }

    fn entries(&self, ledger: &str, column: &str, order: &str) -> Result<Vec<String>> {
        if !self.has(ledger)? {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT {column} FROM upcaster.{ledger} WHERE {OF_STORE} {order}");
        (self.session).rows(&sql, &self.store_and(&[]), |row| row.try_get(0))
    }

    pub fn stamp(&self) -> Result<Option<Stamp>> {
        let stamp = self.entries("stamps", "stamp", "")?.pop();
        (stamp.map(|text| Stamp::from_json(text.as_bytes()))).transpose()
    }

    pub fn history(&self) -> Result<Vec<Attempt>> {
        let history = self.entries("history", "attempt", "ORDER BY number")?;
        (history
            .iter()
            .map(|text| Attempt::from_json(text.as_bytes())))
        .collect()
    }

    pub fn record(&self, attempt: &Attempt, stamp: Option<&Stamp>) -> Result<()> {
        let sql = "INSERT INTO upcaster.history VALUES ($1, $2, $3, $4::bigint, $5)
                   ON CONFLICT ON CONSTRAINT history_pkey DO UPDATE SET attempt = $5";
        let (number, entry) = (attempt.number.to_string(), attempt.to_json());
        (self.session.query(sql, &self.store_and(&[&number, &entry])))
            .unable_to("write the history")?;
        if let Some(stamp) = stamp {
            let sql = "INSERT INTO upcaster.stamps VALUES ($1, $2, $3, $4)
                       ON CONFLICT ON CONSTRAINT stamps_pkey DO UPDATE SET stamp = $4";
            (self
                .session
                .query(sql, &self.store_and(&[&stamp.to_json()])))
            .unable_to("write the stamp")?;
        }
        Ok(())
    }

    /// Creates what is missing, and refuses a role that could not write it all.
    pub fn prepare(&self) -> Result<()> {
        let (session, originals) = (self.session, originals_of(self.table));
        let sql = "SELECT relname::text FROM pg_namespace n
                   LEFT JOIN pg_class ON relnamespace = n.oid AND relname = ANY ($1::name[])
                   WHERE nspname = 'upcaster'";
        let wanted = format!("{{stamps,history,sql,{originals}}}");
        let found: Vec<Option<String>> = session.rows(sql, &[&wanted], |row| row.try_get(0))?;
        let lacks = |name: &str| !found.iter().flatten().any(|other| other == name);
        let mut sql = String::new();
        if found.is_empty() {
            sql += &format!(
                "CREATE SCHEMA upcaster; {}",
                self.hand_over("SCHEMA upcaster")
            );
        }
        for (name, columns, key) in SHARED.iter().filter(|(name, ..)| lacks(name)) {
            sql += &format!(
                "CREATE TABLE upcaster.{name} ({STORE}, {columns},
                   PRIMARY KEY (schema_name, table_name, column_name{key})); {}",
                self.hand_over(&format!("TABLE upcaster.{name}"))
            );
        }
        if lacks(&originals) {
            sql += &self.create_originals(&format!("upcaster.{originals}"));
        }
        if !sql.is_empty() {
            (session.run(&sql)).unable_to("create upcaster's tables, in the schema `upcaster`")?;
        }
        // Privileges are checked even where no row is met.
        let checks = format!(
            "INSERT INTO upcaster.stamps SELECT * FROM upcaster.stamps WHERE false;
             INSERT INTO upcaster.history SELECT * FROM upcaster.history WHERE false;
             UPDATE upcaster.stamps SET stamp = stamp WHERE false;
             UPDATE upcaster.history SET attempt = attempt WHERE false;
             INSERT INTO upcaster.{originals} SELECT * FROM upcaster.{originals} WHERE false;
             DELETE FROM upcaster.{originals} WHERE false"
        );
        (session.run(&checks)).unable_to("write in the schema `upcaster`")?;
        self.match_row_security(&originals)
    }

    /// An administrator's run must not lock the application out of its own stamp.
    fn hand_over(&self, object: &str) -> String {
        format!(
            "DO $$ BEGIN
               EXECUTE 'ALTER {object} OWNER TO '
                 || (SELECT relowner::regrole FROM pg_class WHERE oid = {});
             EXCEPTION WHEN insufficient_privilege THEN NULL;
             END $$;",
            self.table.oid
        )
    }

    /// Default privileges may give it to roles that cannot read the store, so they are revoked.
    fn create_originals(&self, name: &str) -> String {
        let about = format!(
            "Originals of {} {}",
            self.table.name.shown(),
            self.table.column_name()
        );
        format!(
            "CREATE TABLE {name} (name text, part bigint, data bytea NOT NULL, PRIMARY KEY (name, part));
             ALTER TABLE {name} ALTER data SET STORAGE EXTERNAL;
             COMMENT ON TABLE {name} IS {};
             DO $$ DECLARE other oid; BEGIN
               FOR other IN SELECT DISTINCT grantee FROM pg_class, aclexplode(relacl)
                            WHERE oid = '{name}'::regclass AND grantee <> relowner LOOP
                 EXECUTE 'REVOKE ALL ON {name} FROM '
                   || CASE other WHEN 0 THEN 'PUBLIC' ELSE other::regrole::text END;
               END LOOP;
             END $$; {}",
            literal(about.trim_end()),
            self.hand_over(&format!("TABLE {name}"))
        )
    }

    /// A role that may read all data is still kept from the rows of a table with row security.
    fn match_row_security(&self, originals: &str) -> Result<()> {
        let sql = "SELECT 1 FROM pg_class store, pg_class originals
                   WHERE store.oid = $1::oid AND originals.oid = $2::regclass
                     AND store.relrowsecurity AND NOT originals.relrowsecurity";
        let name = format!("upcaster.{originals}");
        if self
            .session
            .rows(sql, &[&self.table.oid, &name], |_| Ok(()))?
            .is_empty()
        {
            return Ok(());
        }
        (self
            .session
            .run(&format!("ALTER TABLE {name} ENABLE ROW LEVEL SECURITY")))
        .unable_to("protect the originals")
    }

    pub fn append(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let sql = format!(
            "INSERT INTO upcaster.{0} VALUES
             ($1, coalesce((SELECT max(part) FROM upcaster.{0} WHERE name = $1), 0) + 1, $2)",
            originals_of(self.table)
        );
        let parameters = [(&name as _, Type::TEXT), (&bytes as _, Type::BYTEA)];
        (self.session.stream(&sql, &parameters, |_| Ok(())).map(drop))
            .unable_to("keep the originals")
    }

    pub fn fetch(&self, name: &str, out: &mut dyn Write) -> Result<bool> {
        let originals = originals_of(self.table);
        let sql = format!("SELECT data FROM upcaster.{originals} WHERE name = $1 ORDER BY part");
        let mut written = Ok(());
        let parts = self.session.stream(&sql, &[(&name, Type::TEXT)], |row| {
            if written.is_ok() {
                written = out.write_all(row.try_get(0)?);
            }
            Ok(())
        });
        let parts = parts.unable_to("read the originals")?;
        written.cannot("write a temporary file")?;
        Ok(parts > 0)
    }

    pub fn list(&self) -> Result<Vec<(String, u64)>> {
        let originals = originals_of(self.table);
        if !self.has(&originals)? {
            return Ok(Vec::new());
        }
        let sql =
            format!("SELECT name, sum(octet_length(data)) FROM upcaster.{originals} GROUP BY 1");
        (self.session).rows(&sql, &[], |row| {
            Ok((row.try_get(0)?, row.try_get::<_, i64>(1)? as u64))
        })
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let sql = format!(
            "DELETE FROM upcaster.{} WHERE name = $1",
            originals_of(self.table)
        );
        (self.session.query(&sql, &[name]).map(drop)).unable_to("remove old originals")
    }
}
