//! A real PostgreSQL server, on loopback and a free port, for as long as this process lives.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use postgres::{Client, NoTls};

/// The server will not run as root.
const NOBODY: u32 = 65534;

/// Its input ends when this process does, however that happens.
const SUPERVISOR: &str =
    r#"trap '' INT TERM; "$@" 2> log & read _; kill -QUIT $!; wait; rm -rf "$PWD""#;

pub struct Server {
    pub port: u16,
    /// Holds the data, the socket and the log.
    pub folder: PathBuf,
    supervisor: Child,
}

/// A program that runs in the folder, as its owner.
pub fn as_owner(folder: &Path, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let (mut command, owner) = (Command::new(program), folder.metadata().unwrap());
    command
        .current_dir(folder)
        .uid(owner.uid())
        .gid(owner.gid());
    command
}

#[track_caller]
pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {complaint}");
}

/// The folder of `initdb`: the one that `cargo xtask` names, or else Debian's newest.
fn programs(folder: &Path) -> PathBuf {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let debian = debian.flatten().map(|version| version.path().join("bin"));
    let named = std::env::var_os("UPCASTER_POSTGRES_BIN").map(PathBuf::from);
    let found = named.or(debian.filter(|bin| bin.join("initdb").exists()).max());
    let found = found.expect("run this through `cargo xtask`, or set UPCASTER_POSTGRES_BIN");
    if (as_owner(folder, found.join("initdb")).arg("-V").output()).is_ok() {
        return found;
    }
    // They are in root's home.
    let copy = folder.join("programs");
    succeed(
        Command::new("cp")
            .arg("-a")
            .arg(found.join("../."))
            .arg(&copy),
    );
    copy.join("bin")
}

impl Server {
    /// `prepare` gets the folder once it has `data/`. `settings` are separated by spaces.
    pub fn start(settings: &str, prepare: impl FnOnce(&Path)) -> Self {
        let folder = tempfile::Builder::new().prefix("upcaster-pg-").tempdir();
        let folder = folder.unwrap().keep();
        if folder.metadata().unwrap().uid() == 0 {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let programs = programs(&folder);
        let options = "-D data -U postgres -A trust -E UTF8 --locale=C --no-sync";
        succeed(as_owner(&folder, programs.join("initdb")).args(options.split(' ')));
        prepare(&folder);
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
        let port = free.unwrap().port();
        let supervisor = as_owner(&folder, "sh")
            .args(["-c", SUPERVISOR, "sh"])
            .arg(programs.join("postgres"))
            .args([
                "-D",
                "data",
                "-h",
                "127.0.0.1",
                "-p",
                &port.to_string(),
                "-k",
            ])
            .arg(&folder)
            .args(settings.split_whitespace().flat_map(|one| ["-c", one]))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self {
            port,
            folder,
            supervisor,
        };
        // Through its own socket, which nothing else could be listening on.
        let socket = format!("host={} port={port} user=postgres", server.folder.display());
        for _ in 0..1200 {
            if Client::connect(&socket, NoTls).is_ok() {
                return server;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        panic!(
            "no server: {:?}",
            fs::read_to_string(server.folder.join("log"))
        );
    }

    pub fn url(&self, user: &str, database: &str) -> String {
        format!(
            "postgres://{user}@127.0.0.1:{}/{database}?sslmode=disable",
            self.port
        )
    }

    pub fn connect(&self, database: &str) -> Client {
        Client::connect(&self.url("postgres", database), NoTls).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.supervisor.wait();
    }
}
