//! Folders as people have them.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;

use crate::support::{BINARY, FOLDER, LINES, Ran, Site, TABLE, TO_2};

const A: &str = r#"{"a":1}"#;
const B: &str = r#"{"b":1}"#;
const NOBODY: u32 = 65534;

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[test]
fn odd_names_are_migrated_and_rolled_back() {
    let long = "n".repeat(255);
    let names = [
        "-rf",
        "a b",
        "new\nline",
        "é/日本/*",
        ".hidden",
        "back\\slash",
        "pending",
        &long,
    ];
    let site = Site::folder(&names.map(|name| (name, A)));
    site.write(OsStr::from_bytes(b"data/latin\xe9"), A);
    site.write("data/gone/soon", r#"{"do":"drop"}"#);
    let before = site.files("data");
    site.ok(TO_2).says("9 changed");
    assert!(site.files("data").values().eq([B.as_bytes(); 9]));
    fs::remove_dir(site.path("data/gone")).unwrap();
    site.ok("rollback --yes");
    assert_eq!(site.files("data"), before);
}

#[test]
fn include_and_exclude_pick_the_files_and_belong_to_the_stamp() {
    let names = [
        "a.json",
        "sub/b.json",
        "c.txt",
        "vendor/d.json",
        ".git/e.json",
    ];
    let site = Site::folder(&names.map(|name| (name, A)));
    site.configure(&format!(
        "{FOLDER}include = ['**/*.json']\nexclude = ['vendor']"
    ));
    site.ok(TO_2);
    assert_eq!(
        names.map(|name| site.read(format!("data/{name}"))),
        [B, B, A, A, A]
    );
    site.configure(FOLDER);
    site.refuses("migrate --yes", 3)
        .says("its stamp is for the files with");
}

#[test]
fn a_byte_order_mark_and_line_ends_survive_a_step_that_ignores_them() {
    let site = Site::folder(&[(
        "a",
        "\u{feff}{\r\n\"do\":\"text\",\"text\":\"[\\n1\\n]\\n\"}\r\n",
    )]);
    site.ok(TO_2);
    assert_eq!(site.read("data/a"), "\u{feff}[\r\n1\r\n]\r\n");
    site.ok("rollback --yes");
}

#[test]
fn files_keep_their_mode_owner_and_attributes() {
    let site = Site::folder(&[("secret", A), ("script", A)]);
    let (secret, script) = (site.path("data/secret"), site.path("data/script"));
    let flags = rustix::fs::XattrFlags::empty();
    let tagged = rustix::fs::setxattr(&script, "user.tag", b"red", flags).is_ok();
    if is_root() {
        chown(&secret, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    fs::set_permissions(&secret, Permissions::from_mode(0o400)).unwrap();
    fs::set_permissions(&script, Permissions::from_mode(0o775)).unwrap();
    let attributes = || {
        let mut tag = [0; 3];
        assert_eq!(
            rustix::fs::getxattr(&script, "user.tag", &mut tag).is_ok(),
            tagged
        );
        let metadata = [&secret, &script].map(|file| fs::metadata(file).unwrap());
        (
            tag,
            metadata.map(|file| (file.mode(), file.uid(), file.gid(), file.nlink())),
        )
    };
    let before = attributes();
    for command in [TO_2, "rollback --yes"] {
        site.ok(command);
        assert_eq!(attributes(), before);
    }
    assert_eq!(
        fs::metadata(site.path("data/.upcaster")).unwrap().mode() & 0o777,
        0o700
    );
    assert_eq!(site.read("data/.upcaster/.gitignore"), "*\n");
}

#[test]
fn a_file_with_links_to_it_is_migrated_once() {
    let site = Site::folder(&[("real", r#"{"n":1}"#)]);
    symlink("real", site.path("data/relative")).unwrap();
    symlink(site.path("data/real"), site.path("data/absolute")).unwrap();
    symlink("nowhere", site.path("data/dangling")).unwrap();
    symlink(".", site.path("data/loop")).unwrap();
    site.ok("migrate --from 2 --yes")
        .says("1 changed")
        .says("Not followed: 2 links");
    assert_eq!(site.read("data/absolute"), r#"{"n":2}"#);
    assert!(site.path("data/relative").is_symlink());
}

#[test]
fn no_link_leads_outside_the_folder() {
    let site = Site::folder(&[("inside", A)]);
    site.write("outside/file", A);
    symlink("../outside", site.path("data/folder")).unwrap();
    symlink("../outside/file", site.path("data/file")).unwrap();
    site.refuses(TO_2, 3).says("outside the store");

    site.configure(&format!("{FOLDER}exclude = 'file'"));
    symlink("../outside", site.path("data/.upcaster")).unwrap();
    site.refuses(TO_2, 1).says(".upcaster");
    fs::remove_file(site.path("data/.upcaster")).unwrap();
    site.ok(TO_2);
    assert_eq!(
        (site.read("data/inside"), site.all_files("outside").len()),
        (B.into(), 1)
    );
    assert_eq!(site.read("outside/file"), A);
}

#[test]
fn a_hard_link_is_not_split_in_silence() {
    let site = Site::folder(&[("a", A)]);
    fs::hard_link(site.path("data/a"), site.path("twin")).unwrap();
    site.run(TO_2).exits(1).says("hard link");
    assert_eq!(site.read("data/a"), A);
}

#[test]
fn a_pipe_in_the_folder_is_no_record() {
    let site = Site::folder(&[("a", A)]);
    assert!(
        site.program("mkfifo")
            .arg("data/fifo")
            .status()
            .unwrap()
            .success()
    );
    site.ok(TO_2).says("1 changed, 0 unchanged");
}

/// Root may write anywhere, so it hands the site to another user.
fn run_unprivileged(site: &Site, arguments: &str) -> Ran {
    if !is_root() {
        return site.run(arguments);
    }
    // That user may have no way into the build folder. A child copies it, since a file that
    // any thread here has open for writing cannot be run.
    assert!(
        site.program("cp")
            .args(["-n", BINARY, "upcaster"])
            .status()
            .is_ok()
    );
    assert!(
        site.program("chown")
            .args(["-R", "65534:65534", "."])
            .status()
            .unwrap()
            .success()
    );
    let mut command = site.program(site.path("upcaster"));
    command.args(arguments.split(' ')).uid(NOBODY).gid(NOBODY);
    command
        .env("UPCASTER_CACHE_DIR", site.path("cache"))
        .output()
        .unwrap()
        .into()
}

#[test]
fn read_only_places_fail_cleanly_and_can_be_copied() {
    let site = Site::folder(&[("a", A), ("locked/b", A)]);
    let chmod =
        |path, mode| fs::set_permissions(site.path(path), Permissions::from_mode(mode)).unwrap();
    let before = site.files("data");
    chmod("data", 0o555);
    run_unprivileged(&site, "plan --from 1").exits(0);
    run_unprivileged(&site, TO_2)
        .exits(1)
        .says("Permission denied");
    run_unprivileged(&site, "migrate --from 1 --output copy").exits(0);
    assert_eq!(site.read("copy/locked/b"), B);

    chmod("data", 0o755);
    chmod("data/locked", 0o555);
    run_unprivileged(&site, TO_2)
        .exits(1)
        .says("locked/b: its folder cannot be written");
    chmod("data/locked", 0o755);
    assert_eq!(site.files("data"), before);

    let site = Site::table(&format!(
        "CREATE TABLE t (doc); INSERT INTO t VALUES ('{A}')"
    ));
    fs::set_permissions(site.path("data.db"), Permissions::from_mode(0o444)).unwrap();
    run_unprivileged(&site, TO_2)
        .exits(1)
        .says("readonly database");
    assert_eq!(site.docs(), [A]);
}

#[test]
fn verify_runs_in_a_complete_copy_whose_outputs_are_discarded() {
    let site = Site::folder(&[
        ("a.json", A),
        ("gone.json", r#"{"do":"drop"}"#),
        ("notes/readme", ""),
    ]);
    let verify = |script: &str| {
        site.configure(&format!(
            "{FOLDER}include = ['*.json']\nverify = ['sh', '-c', '{script}']"
        ));
    };
    let before = site.files("data");
    verify("echo scribble > a.json; echo the reason >&2; exit 7");
    site.refuses("migrate --from 1 --dry-run", 1)
        .says("the reason");
    site.run(TO_2).exits(1).says("exit status: 7");
    site.ok("history").says("the reason");
    assert_eq!(site.files("data"), before);

    verify(
        "grep -q b a.json && test -f notes/readme && test ! -e gone.json && echo scribble > a.json",
    );
    site.ok(TO_2);
    assert_eq!(site.read("data/a.json"), B);
}

#[test]
fn a_file_added_during_the_run_fails_it() {
    let site = Site::folder(&[("a", A)]);
    site.configure(&format!(
        "{FOLDER}verify = ['touch', {:?}]",
        site.path("data/late")
    ));
    site.run(TO_2).exits(1).says("late changed during the run");
    assert_eq!(site.read("data/a"), A);
}

#[test]
fn one_file_restored_without_the_stamp_is_refused() {
    let site = Site::folder(&[("a", A), ("n", r#"{"n":1}"#)]);
    site.ok(TO_2);
    site.ok("migrate --yes");
    site.ok("status --check");
    site.write("data/a", A);
    site.run("status --check")
        .exits(3)
        .says("a holds what it held at version 1");
}

#[test]
fn output_of_several_stores_appears_whole_or_not_at_all() {
    let site = Site::folder(&[("sub/a", A)]);
    site.configure(&format!("{FOLDER}{LINES}"));
    site.write("data.jsonl", r#"{"do":"error"}"#);
    symlink(site.path("data/sub/a"), site.path("data/link")).unwrap();
    site.refuses("migrate --from 1 --output out", 1)
        .says("asked to fail");
    site.refuses("migrate --from 1 --output data/out", 2)
        .says("is within it");
    site.refuses("migrate --from 1 --output no/../data/out", 2)
        .says("without `..`");

    site.write("data.jsonl", A);
    site.ok("migrate --from 1 --output out");
    assert_eq!(
        ["out/files/link", "out/lines/data.jsonl", "data/link"].map(|name| site.read(name)),
        [B, B, A]
    );
}

#[test]
fn a_commit_that_was_refused_is_not_mistaken_for_one_that_began() {
    let site = Site::folder(&[("a", r#"{"do":"drop"}"#), ("b", A), ("c", A)]);
    let interfere = format!("cd {:?}; rm a; printf '{B}' > b", site.path("data"));
    site.configure(&format!("{FOLDER}verify = ['sh', '-c', {interfere:?}]"));
    site.run(&format!("{TO_2} --no-rollback"))
        .exits(1)
        .says("changed during the run");
    site.ok("status").says("no stamp");
    assert_eq!(site.read("data/c"), A);
}

#[test]
fn a_folder_never_takes_the_projects_own_files_or_another_stores() {
    let whole = "stores.raw = { folder = '.' }\n";
    let site = Site::new("probe", whole);
    site.write("data/a", "x");
    site.ok("migrate --from 1 --dry-run")
        .says("1 changed, 0 unchanged");

    site.configure(&format!("{whole}{FOLDER}"));
    site.refuses("migrate raw --from 1 --yes", 2)
        .says("data/a belongs to the store `files` too");
    site.refuses("migrate files --from 1 --yes", 2)
        .says("a belongs to the store `raw` too");
    site.configure(&format!("{whole}{LINES}"));
    site.write("data.jsonl", A);
    site.refuses("migrate raw --from 1 --yes", 2)
        .says("belongs to the store `lines` too");
    site.configure("stores.a = { domain = 'raw', folder = '.', include = 'a' }\nstores.raw = { folder = '.', include = 'b' }");
    site.refuses("migrate a --yes", 2).says("in the same place");
}

/// Closing a second handle on the database would drop the run's locks on it.
#[test]
fn verify_in_a_folder_leaves_the_database_within_it_locked() {
    let site = Site::table(&format!(
        "CREATE TABLE t (doc); INSERT INTO t VALUES ('{A}')"
    ));
    site.write("a.json", A);
    site.write(
        "other.toml",
        format!("plugins = ['migrations']\n[limits]\nlock_wait_seconds = 0\n{TABLE}"),
    );
    let other_writer = format!(
        "test ! -e data.db && {BINARY:?} --config {:?} stamp t --at 1 --yes 2>&1 | grep 'kept it locked'",
        site.path("other.toml")
    );
    site.configure(&format!(
        "{TABLE}[stores.probe]\nfolder = '.'\ninclude = '*.json'\nverify = ['sh', '-c', {other_writer:?}]"
    ));
    site.ok(TO_2);
    assert_eq!(
        (site.docs(), site.read("a.json")),
        (vec![B.to_owned()], B.to_owned())
    );
}

#[test]
#[cfg(target_os = "linux")]
fn an_open_file_stops_every_store_and_the_same_command_finishes_a_first_run() {
    let site = Site::folder(&[("a", A)]);
    site.configure(&format!(
        "{}{FOLDER}",
        LINES.replace("stores.lines", "stores.a")
    ));
    site.write("data.jsonl", A);
    let open = fs::File::options()
        .append(true)
        .open(site.path("data/a"))
        .unwrap();
    site.run(TO_2).exits(3).says("open for writing");
    assert_eq!(site.read("data.jsonl"), A);
    drop(open);

    site.ok("migrate a --from 1 --to 2 --yes");
    site.ok(TO_2).says("files: 1 changed");
    site.refuses(TO_2, 3).says("leave out `--from`");
}

#[test]
fn a_run_by_root_does_not_lock_the_owner_out() {
    let site = Site::folder(&[("sub/a", A)]);
    run_unprivileged(&site, "plan --from 1").exits(0);
    site.ok(TO_2);
    let owner = fs::metadata(site.path("data")).unwrap().uid();
    for path in site.all_files("data").keys() {
        let mut places = path.ancestors().map(|path| site.path("data").join(path));
        assert!(
            places.all(|path| path.metadata().unwrap().uid() == owner),
            "{}",
            path.display()
        );
    }
}

#[test]
fn a_binary_file_that_begins_like_a_byte_order_mark_reaches_its_step_whole() {
    let site = Site::new("player", &FOLDER.replace("probe", "stats"));
    site.write("data/a", b"\xef\xbb\xbf\0\x01\0\0\0");
    site.ok(TO_2);
    let health = (0x00bf_bbef as f32 / 100.0).to_le_bytes();
    let new = [health, 1_i32.to_le_bytes(), [0; 4]].concat();
    assert_eq!(fs::read(site.path("data/a")).unwrap(), new);
}
