//! Keeps a plugin's SQL within the transaction and the database, and learns what it would write.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, ffi};

use super::table::rows;
use super::words::words;
use crate::cancel::Cancellation;
use crate::error::{Cannot, Result};

/// How many of SQLite's instructions run between checks for cancellation.
const INSTRUCTIONS: i32 = 10_000;

/// The virtual tables that keep to the database.
const MODULES: [&str; 12] = [
    "fts3",
    "fts4",
    "fts4aux",
    "fts5",
    "fts5vocab",
    "rtree",
    "rtree_i32",
    "geopoly",
    "json_each",
    "json_tree",
    "jsonb_each",
    "jsonb_tree",
];

/// What SQLite itself asks for within `ALTER TABLE` and those modules, and `pragma_` functions
/// that only describe a table.
const PRAGMAS: [&str; 7] = [
    "data_version",
    "page_size",
    "quick_check",
    "table_info",
    "table_xinfo",
    "index_list",
    "foreign_key_check",
];

/// Functions that are not known to depend on their arguments alone, apart from SQLite's own
/// harmless ones.
const UNSAFE_FUNCTIONS: &str = "
    SELECT lower(name) FROM pragma_function_list
    WHERE flags & 0x80000 -- direct only
       OR NOT builtin AND NOT flags & 0x200800 -- neither innocuous nor deterministic
      AND name NOT IN ('match', 'bm25', 'highlight', 'snippet', 'offsets', 'matchinfo')";

/// Names that would lead to another database, or to a virtual table that needs no creating.
const FOREIGN_TABLES: &str = "
    SELECT lower(name) FROM pragma_table_list WHERE schema <> 'main' AND name NOT GLOB 'sqlite_*'
    UNION SELECT lower(name) FROM pragma_module_list WHERE name NOT GLOB 'pragma_*'
    EXCEPT SELECT lower(name) FROM main.sqlite_master";

const ONE_TRANSACTION: &str = "it runs within the migration's transaction; remove the statement";
const ONE_DATABASE: &str = "a step cannot reach beyond the store's database";
const NO_PRAGMA: &str = "a step cannot change the connection's settings; remove the statement";
const NO_TEMP: &str =
    "a step cannot use temporary objects; create an ordinary one, and drop it afterwards";

/// What one statement would do.
#[derive(Default)]
pub struct Reach {
    /// Each table that it changes, in lower case, with the trigger that does so.
    pub writes: BTreeSet<(String, Option<String>)>,
    /// The triggers that it sets off, among other names.
    pub accessors: BTreeSet<String>,
    denial: Option<String>,
}

struct Rules {
    unsafe_functions: BTreeSet<String>,
    foreign_tables: BTreeSet<String>,
}

/// While it lasts, whatever runs on the connection can be cancelled.
pub struct Fence<'c> {
    connection: &'c Connection,
    /// The same connection. rusqlite sets hooks only through an exclusive reference.
    hooks: Connection,
    rules: Arc<Rules>,
}

impl<'c> Fence<'c> {
    pub fn new(connection: &'c Connection, cancellation: &Cancellation) -> Result<Self> {
        let names = |sql| rows(connection, sql, [], |row| row.get(0)).map(BTreeSet::from_iter);
        let mut rules = Rules {
            unsafe_functions: names(UNSAFE_FUNCTIONS)?,
            foreign_tables: names(FOREIGN_TABLES)?,
        };
        rules
            .foreign_tables
            .retain(|name| !MODULES.contains(&&**name));
        // SAFETY: the borrow keeps the handle open and on this thread, and this does not close it.
        #[allow(unsafe_code)]
        let hooks = unsafe { Connection::from_handle(connection.handle()) };
        let (mut hooks, cancellation) = (hooks.cannot("watch the SQL")?, cancellation.clone());
        (hooks.progress_handler(INSTRUCTIONS, Some(move || cancellation.is_cancelled())))
            .cannot("watch the SQL")?;
        Ok(Self {
            connection,
            hooks,
            rules: Arc::new(rules),
        })
    }

    /// Compiles one statement without running it. The error is its cause.
    pub fn inspect(&mut self, statement: &str) -> Result<Reach, String> {
        check_words(statement)?;
        self.authorized(|connection| connection.prepare(statement).map(drop))
    }

    pub fn run(&mut self, statement: &str) -> Result<Reach, String> {
        self.authorized(|connection| {
            let mut statement = connection.prepare(statement)?;
            let mut rows = statement.query([])?;
            while rows.next()?.is_some() {}
            Ok(())
        })
    }

    fn authorized(
        &mut self,
        action: impl FnOnce(&Connection) -> rusqlite::Result<()>,
    ) -> Result<Reach, String> {
        let reach = Arc::new(Mutex::new(Reach::default()));
        let (rules, noted) = (Arc::clone(&self.rules), Arc::clone(&reach));
        let authorize = move |context: AuthContext| {
            let mut reach = noted.lock().unwrap_or_else(PoisonError::into_inner);
            reach.note(context);
            match rules.check(context) {
                Ok(()) => Authorization::Allow,
                Err(cause) => {
                    reach.denial.get_or_insert(cause);
                    Authorization::Deny
                }
            }
        };
        let result =
            (self.hooks.authorizer(Some(authorize))).and_then(|()| action(self.connection));
        let result = result.and(
            self.hooks
                .authorizer(None::<fn(AuthContext) -> Authorization>),
        );
        let mut reach = reach.lock().unwrap_or_else(PoisonError::into_inner);
        match (reach.denial.take(), result) {
            (Some(cause), _) => Err(cause),
            // A mere comment.
            (None, Err(rusqlite::Error::Empty)) => Ok(Reach::default()),
            (None, Err(rusqlite::Error::SqlInputError { msg, .. })) => Err(msg),
            (None, Err(error)) => Err(error.to_string()),
            (None, Ok(())) => Ok(std::mem::take(&mut reach)),
        }
    }
}

impl Drop for Fence<'_> {
    fn drop(&mut self) {
        let _ = self.hooks.progress_handler(0, None::<fn() -> bool>);
    }
}

impl Reach {
    fn note(&mut self, context: AuthContext) {
        use AuthAction::{AlterTable, Delete, DropTable, DropVtable, Insert, Update};
        let accessor = context.accessor.map(str::to_owned);
        self.accessors.extend(accessor.clone());
        if let Insert { table_name }
        | Update { table_name, .. }
        | Delete { table_name }
        | AlterTable { table_name, .. }
        | DropTable { table_name }
        | DropVtable { table_name, .. } = context.action
            && !table_name.starts_with("sqlite_")
        {
            (self.writes).insert((table_name.to_ascii_lowercase(), accessor));
        }
    }
}

impl Rules {
    fn check(&self, context: AuthContext) -> Result<(), String> {
        use AuthAction::*;
        let is_in =
            |names: &BTreeSet<String>, name: &str| names.contains(&name.to_ascii_lowercase());
        let is_one_of =
            |names: &[&str], name: &str| names.iter().any(|n| n.eq_ignore_ascii_case(name));
        let database = match context.action {
            Transaction { .. } | Savepoint { .. } => return Err(ONE_TRANSACTION.into()),
            Attach { .. } | Detach { .. } | Unknown { .. } => return Err(ONE_DATABASE.into()),
            Pragma { pragma_name, .. } if !is_one_of(&PRAGMAS, pragma_name) => {
                return Err(NO_PRAGMA.into());
            }
            Function {
                function_name: name,
            } if is_in(&self.unsafe_functions, name) => {
                return Err(format!("{ONE_DATABASE}, as the function `{name}` might"));
            }
            CreateVtable {
                module_name: name, ..
            } if !is_one_of(&MODULES, name) => {
                return Err(format!("{ONE_DATABASE}, as the module `{name}` might"));
            }
            // `ALTER TABLE` looks there for triggers and views to adjust.
            Read {
                table_name: "sqlite_temp_master",
                ..
            }
            | Update {
                table_name: "sqlite_temp_master",
                ..
            } => return Ok(()),
            Read { table_name, .. }
            | Insert { table_name }
            | Update { table_name, .. }
            | Delete { table_name }
                if is_in(&self.foreign_tables, table_name) =>
            {
                return Err(format!("{ONE_DATABASE}, and `{table_name}` is not in it"));
            }
            CreateTempTrigger { .. } => Some("temp"),
            AlterTable { database_name, .. } => Some(database_name),
            _ => context.database_name,
        };
        match database.map(str::to_ascii_lowercase).as_deref() {
            None | Some("main") => Ok(()),
            Some("temp") => Err(NO_TEMP.into()),
            Some(_) => Err(ONE_DATABASE.into()),
        }
    }
}

/// What the authorizer is not asked about: `VACUUM`, new names, and the bodies of triggers.
fn check_words(statement: &str) -> Result<(), String> {
    let is_ours = |name: &str| {
        name.get(..9)
            .is_some_and(|start| start.eq_ignore_ascii_case("upcaster_"))
    };
    if let Some(word) = words(statement).find(|word| is_ours(&word.text)) {
        return Err(format!("names such as `{}` are upcaster's own", word.text));
    }
    match words(statement).next() {
        Some(first) if first.is("VACUUM") => Err(ONE_TRANSACTION.into()),
        Some(first) if first.is("PRAGMA") || first.is("EXPLAIN") => Err(NO_PRAGMA.into()),
        _ => Ok(()),
    }
}

/// The statements of a script. A semicolon within a string, a comment or a trigger ends none.
pub fn statements(mut script: &str) -> impl Iterator<Item = &str> {
    #[allow(unsafe_code)]
    let is_complete = |sql: &str| {
        // SAFETY: the function only reads the string, which ends with a NUL.
        CString::new(sql).map_or(
            true,
            |sql| unsafe { ffi::sqlite3_complete(sql.as_ptr()) } != 0,
        )
    };
    std::iter::from_fn(move || {
        let mut ends = script.match_indices(';').map(|(at, _)| at + 1);
        let end = ends.find(|&end| is_complete(&script[..end]));
        let (statement, rest) = script.split_at(end.unwrap_or(script.len()));
        script = rest;
        (!statement.is_empty()).then_some(statement.trim())
    })
}
