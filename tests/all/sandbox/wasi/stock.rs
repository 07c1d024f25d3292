//! Components as real toolchains make them, with no SDK.

use std::assert_matches;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use upcaster::{Isolation, Migrator};
use wasi_preview1_component_adapter_provider::WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as REACTOR;
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use super::{DEPENDS, NO_CLOCK, NO_DICE, fails, outcome};
use crate::sandbox::compare::{builder, isolation};
use crate::sdk::workshop::made;
use crate::support::{Site, repository};

/// A program that building with the language's SDK has installed, or else the one on the path.
fn tool(language: &'static str, folder: &str, program: &str) -> Command {
    made(language);
    let installed = repository().join(format!("target/tools/{folder}/bin/{program}"));
    Command::new(if installed.exists() {
        installed
    } else {
        program.into()
    })
}

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/all/sandbox/wasi").join(name)
}

fn succeeds(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn adapted(mut module: Vec<u8>) -> Migrator {
    let mut resolve = wit_parser::Resolve::default();
    let (package, _) = resolve.push_dir(repository().join("wit/1.0.0")).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8, false).unwrap();
    let mut encoder = ComponentEncoder::default();
    encoder.module(&module).unwrap();
    encoder.adapter("wasi_snapshot_preview1", REACTOR).unwrap();
    builder(&encoder.encode().unwrap()).build().unwrap()
}

#[track_caller]
fn text(migrator: &Migrator, order: &str) -> String {
    String::from_utf8(outcome(migrator, order.as_bytes()).unwrap()).unwrap()
}

/// The order is the seed's to decide, but it is the same each time.
#[track_caller]
fn lists(migrator: &Migrator, order: &str, letters: &str) {
    let listed = text(migrator, order);
    assert_eq!(listed, text(migrator, order));
    let mut sorted = listed.into_bytes();
    sorted.sort_unstable();
    assert_eq!(sorted, letters.as_bytes());
}

#[test]
fn a_hash_map_behind_the_adapter_gets_its_keys() {
    let migrator = adapted(wat::parse_str(include_str!("hash_map.wat")).unwrap());
    for letters in ["abcdefgh", "ijklmnop", "qrstuvwx"] {
        lists(&migrator, letters, letters);
    }
}

#[test]
fn go_collects_garbage_but_cannot_tell_the_time() {
    let site = Site::empty();
    let mut go = tool("go", "go-1.26.3", "go");
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    go.args([
        "build",
        "-buildmode=c-shared",
        "-buildvcs=false",
        "-trimpath",
        "-o",
    ]);
    succeeds(go.arg(site.path("core.wasm")).current_dir(fixture("go")));
    let migrator = adapted(std::fs::read(site.path("core.wasm")).unwrap());

    let isolation = isolation(&migrator);
    assert_matches!(isolation, Isolation::Fresh { reason } if reason.contains("calls WASI"));
    assert_eq!(text(&migrator, "collect"), "true");
    assert_eq!(text(&migrator, "environment"), "0");
    lists(&migrator, "map", "abcd");
    for order in ["clock", "stopwatch", "started", "dice", "token"] {
        fails(&migrator, order, "pass the value in the run's `parameters`");
    }
    fails(&migrator, "sleep", "a step cannot wait");
    // The runtime sleeps before it prints a panic, and traps after.
    fails(&migrator, "panic", "unreachable");
}

#[test]
fn python_reaches_nothing() {
    let site = Site::empty();
    site.write("app.py", include_str!("python/app.py"));
    let mut build = tool("python", "componentize-py-0.26.0", "componentize-py");
    build.arg("-d").arg(repository().join("wit/1.0.0"));
    build.args(["-w", "plugin", "componentize", "app", "-o", "plugin.wasm"]);
    succeeds(build.current_dir(site.path("")));
    let plugin = std::fs::read(site.path("plugin.wasm")).unwrap();
    let migrator = builder(&plugin).build().unwrap();

    for (order, value) in [
        (
            "json.dumps({'a': sorted({'y', 'x'})})",
            r#"{"a": ["x", "y"]}"#,
        ),
        ("print('hello', flush=True)", "None"),
        ("sys.stdin.read()", ""),
        ("dict(os.environ), sys.argv", "({}, [])"),
        ("time.monotonic() - time.monotonic()", "0.0"),
        ("random.Random(1).randrange(1000)", "137"),
    ] {
        assert_eq!(text(&migrator, order), value, "{order}");
    }

    site.write("kept.txt", "as it was");
    let [kept, new] = ["kept.txt", "new.txt"].map(|name| site.path(name));
    for order in [
        format!("open({kept:?}).read()"),
        format!("os.remove({kept:?})"),
        format!("open({new:?}, 'w')"),
        format!("os.listdir({:?})", site.path("")),
    ] {
        fails(&migrator, order, "FileNotFoundError");
    }
    assert!(site.read("kept.txt") == "as it was" && !new.exists());

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for order in [
        format!("socket.socket().connect(('127.0.0.1', {port}))"),
        format!("http.client.HTTPConnection('127.0.0.1', {port}).request('GET', '/')"),
    ] {
        fails(&migrator, order, "a step has no network");
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    for (order, cause) in [
        ("time.time()", NO_CLOCK),
        ("datetime.date.today()", NO_CLOCK),
        ("secrets.token_hex()", NO_DICE),
        ("uuid.uuid4()", DEPENDS),
        ("random.random()", DEPENDS),
        ("time.sleep(1)", "a step cannot wait"),
    ] {
        fails(&migrator, order, cause);
    }
}
