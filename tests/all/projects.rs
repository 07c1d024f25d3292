//! A project's folder: several domains, steps on whole files, the stitcher and `verify`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::declarative::{in_files, manifest, rename, site, step};
use crate::support::{Site, repository};

const FOLDER: &str = "folder = 'data'\n";
const FROM_1: &str = "migrate --from 1 --yes";

fn create(path: &str, content: &str) -> Value {
    step("file_create", json!({ "path": path, "content": content }))
}

fn relocate(from: &str, to: &str) -> Value {
    step("file_move", json!({ "from": from, "to": to }))
}

fn texts(site: &Site) -> Vec<String> {
    let files = site.files("data").into_iter();
    (files.map(|(path, text)| format!("{}: {}", path.display(), String::from_utf8_lossy(&text))))
        .collect()
}

fn shop() -> Site {
    let (site, example) = (Site::empty(), repository().join("examples/spring-shop/."));
    let copied = site.program("cp").arg("-R").arg(example).arg(".").status();
    assert!(copied.unwrap().success());
    site
}

#[test]
fn the_example_migrates_refuses_survives_and_rolls_back() {
    let site = shop();
    let before = site.files("shop");
    (site.refuses("migrate --to keycloak=24.0.5 --yes", 3))
        .says("spring-boot 3.4.0 is incompatible with keycloak 24.0.5")
        .says("https://example.com/shop/supported-versions")
        .says("--to flyway=10.20.1 --to keycloak=24.0.5 --to spring-boot=3.3.0")
        .says("--to flyway=10.20.1 --to keycloak=25.0.6 --to spring-boot=3.4.0");

    let settings = site.read("upcaster.toml");
    site.write("upcaster.toml", settings.replace("./tools/stitch", "true"));
    site.run("migrate --yes")
        .exits(1)
        .says("cannot find symbol");
    assert_eq!(site.files("shop"), before);
    (site.ok("history"))
        .says("step: spring-boot >=3.3.0, <3.4.0 -> 3.4.0 api_breaking_change")
        .says("cannot find symbol")
        .says("remedy: replace the remaining uses");

    site.write("upcaster.toml", settings);
    site.ok("plan --out plan.json");
    site.ok("migrate --plan plan.json");
    let spec: Value = serde_json::from_str(&site.read("shop/spec.json")).unwrap();
    assert_eq!(
        spec["adapters"],
        json!({ "spring-boot": "3.4.0", "flyway": "10.20.1", "keycloak": "25.0.6" })
    );
    for (file, text) in [
        ("spec.json", "--oidc-realm"),
        ("pom.xml", "<version>3.4.0</version>"),
        (
            "src/main/resources/application.properties",
            "shutdown.access",
        ),
        ("src/main/resources/application.yml", "access: unrestricted"),
        (
            "src/main/resources/db/migration/V3__add_customer_issuer.sql",
            "add column issuer",
        ),
        (
            "src/main/java/com/example/shop/Orders.java",
            "ThreadPoolTaskExecutorBuilder",
        ),
        (
            "src/main/java/com/example/shop/ThreadNames.java",
            "ThreadPoolTaskExecutorCustomizer",
        ),
    ] {
        let content = site.read(format!("shop/{file}"));
        assert!(content.contains(text), "{file}: {content}");
    }
    site.refuses("migrate --yes", 0).says("Nothing to do");

    // With its versions set back, every step finds its work done.
    let migrated = site.files("shop");
    site.ok("stamp app --at spring-boot=3.2.5 --at flyway=9.22.3 --at keycloak=24.0.5 --yes");
    site.ok("migrate --yes").says("1 changed");
    assert_eq!(site.files("shop"), migrated);
    site.ok("rollback --yes");
    fs::write(
        site.path("shop/spec.json"),
        &migrated[std::path::Path::new("spec.json")],
    )
    .unwrap();

    site.ok("rollback --yes");
    assert_eq!(site.files("shop"), before);
}

#[test]
fn each_step_sees_the_files_as_those_before_it_left_them() {
    let site = site(
        FOLDER,
        json!([
            create("new/deep/made.yml", "a: 1\n"),
            in_files("**/*.yml", rename("a", "b")),
            relocate("old", "new/moved"),
            in_files("new/**/*.yml", rename("b", "c")),
            create("brief.txt", "gone again"),
            relocate("brief.txt", "kept.txt"),
            relocate("there.txt", "away.txt"),
            relocate("away.txt", "there.txt"),
            in_files("*.toml", rename("a", "b")),
        ]),
    );
    site.write("data/old/one.yml", "a: 2\n");
    site.write("data/old/run.sh", "exit");
    site.write("data/top.yml", "a: 3\n");
    site.write("data/there.txt", "stays");
    fs::set_permissions(
        site.path("data/old/run.sh"),
        fs::Permissions::from_mode(0o750),
    )
    .unwrap();
    let before = site.files("data");
    site.refuses("migrate --from 1 --dry-run", 0)
        .says("5 changed, 1 unchanged");
    site.ok("migrate --from 1 --output copy");
    site.ok(FROM_1).says("found no file that matches *.toml");
    assert_eq!(
        texts(&site),
        [
            "kept.txt: gone again",
            "new/deep/made.yml: c: 1\n",
            "new/moved/one.yml: c: 2\n",
            "new/moved/run.sh: exit",
            "there.txt: stays",
            "top.yml: b: 3\n"
        ]
    );
    assert_eq!(site.files("copy"), site.files("data"));
    let mode = |path| site.path(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode("data/new/moved/run.sh"), 0o750);

    site.write("data/kept.txt", "edited");
    site.run("rollback --yes")
        .exits(3)
        .says("kept.txt (edited)");
    site.write("data/kept.txt", "gone again");
    site.ok("rollback --yes");
    assert_eq!(
        (site.files("data"), mode("data/old/run.sh")),
        (before, 0o750)
    );
    assert!(!site.path("data/new").exists());
}

#[test]
fn creating_and_moving_twice_equals_once_and_overwrites_nothing() {
    let site = site(
        FOLDER,
        json!([
            create("made", "one\ntwo\n"),
            relocate("a", "b"),
            relocate("x", "y")
        ]),
    );
    site.write("data/a", "a");
    site.ok(FROM_1).says("file_move found no file");
    // As version control may check it out.
    site.write("data/made", "one\r\ntwo\r\n");
    let once = site.files("data");
    site.ok("stamp app --at 1 --yes");
    site.ok("migrate --yes")
        .says("0 changed")
        .says("file_create was skipped 1 time");
    assert_eq!(site.files("data"), once);

    for (path, message) in [
        ("data/a", "b exists already"),
        ("data/made", "made exists already"),
    ] {
        site.write(path, "mine");
        site.ok("stamp app --at 1 --yes");
        let before = site.files("data");
        site.run("migrate --yes").exits(1).says(message);
        assert_eq!(site.files("data"), before);
    }
}

#[test]
fn a_step_reaches_only_the_files_that_the_store_selects() {
    for (step, message) in [
        (create("../out", ""), "must lead to a place within"),
        (create("/tmp/out", ""), "must lead to a place within"),
        (
            create(".git/hooks/pre-commit", ""),
            "is not among the store's files",
        ),
        (create(".upcaster/x", ""), "is not among the store's files"),
        (
            create("migrations/more.json", "{}"),
            "is not among the store's files",
        ),
        (create("secret/new", ""), "is not among the store's files"),
        (
            relocate("file", "upcaster.toml"),
            "is not among the store's files",
        ),
        (
            create("link/new", ""),
            "link is there and is not a plain folder",
        ),
        (
            create("file/new", ""),
            "file is there and is not a plain folder",
        ),
        (create("real", ""), "real is there and is not a plain file"),
    ] {
        let site = site("folder = '.'\nexclude = 'secret'", json!([step]));
        site.write("file", "");
        site.write("real/file", "");
        symlink("real", site.path("link")).unwrap();
        let before = site.files("");
        let ran = site.run(FROM_1).says(message);
        assert!(
            matches!(ran.status, Some(1 | 3)) && site.files("") == before,
            "{message}"
        );
    }
}

fn two_domains(version: &str) -> Site {
    let of = |domain: &str, mut step: Value, [from, to]: [u64; 2]| {
        step["domain"] = domain.into();
        (step["from_version"], step["to_version"]) = (from.into(), to.into());
        in_files("app.yml", step)
    };
    let steps = json!([
        of("alpha", rename("b", "c"), [1, 2]),
        of("alpha", rename("c", "b"), [2, 1]),
        of("zeta", rename("a", "b"), [5, 6]),
        of("zeta", rename("b", "a"), [6, 5]),
    ]);
    let site = site(
        &format!("{FOLDER}domains = ['zeta', 'alpha']\n{version}"),
        steps,
    );
    site.write("data/app.yml", "a: 1\n");
    site
}

#[test]
fn domains_go_up_in_their_order_and_down_in_its_reverse() {
    for version in [
        "",
        "version = { file = 'meta/spec.json', field = '/at/{domain}' }",
    ] {
        let site = two_domains(version);
        site.refuses("migrate --from zeta=5 --yes", 3)
            .says("`--from alpha=VERSION`");
        site.refuses("migrate --from 5 --yes", 2)
            .says("--from DOMAIN=5");
        site.ok("migrate --from zeta=5 --from alpha=1 --yes");
        assert_eq!(site.read("data/app.yml"), "c: 1\n");
        site.ok("status")
            .says("zeta at version 6, alpha at version 2; up to date");
        site.ok("downgrade --to zeta=5 --to alpha=1 --yes");
        assert_eq!(site.read("data/app.yml"), "a: 1\n");
        site.ok("migrate --to alpha=1 --yes");
        site.ok("history").says("migrate zeta 5 -> 6, alpha 1 -> 1");
        assert_eq!(site.read("data/app.yml"), "b: 1\n");
        site.ok("rollback --yes");
        site.ok("rollback --yes")
            .says("back at version zeta 6, alpha 2");
        site.ok("status --check");
        site.ok("rollback --yes");
        assert_eq!(texts(&site), ["app.yml: a: 1\n"]);
    }
}

#[test]
fn the_projects_own_file_keeps_its_bytes_and_decides_the_versions() {
    let site =
        two_domains("version = { file = 'spec.json', field = '/{domain}' }\ninclude = '*.yml'");
    let spec = |zeta: &str, alpha: &str| {
        format!("\u{feff}{{\r\n\t\"zeta\" : {zeta},\r\n\t\"alpha\": {alpha}, \"x\": 1.0\r\n}}")
    };
    site.write("data/spec.json", spec("5", "\"one\""));
    site.refuses("migrate --yes", 3)
        .says("spec.json")
        .says("`/alpha` is \"one\"");
    site.write("data/spec.json", spec("7", "1"));
    site.refuses("migrate --yes", 3)
        .says("`zeta` data is at version 7");
    site.write("data/spec.json", spec("5", "1"));
    site.ok("migrate --yes");
    assert_eq!(site.read("data/spec.json"), spec("6", "2"));
    site.write("data/spec.json", spec("6", "2") + "\n");
    site.run("rollback --yes")
        .exits(3)
        .says("spec.json (edited)");

    // As after checking out an older commit.
    site.write("data/spec.json", spec("5", "1"));
    site.write("data/app.yml", "a: 1\n");
    site.ok("migrate --yes");
    assert_eq!(site.read("data/app.yml"), "c: 1\n");
}

fn stitched(script: &str, verify: &str) -> Site {
    let parameters = json!({
        "file": "src/*.c", "old_pattern": "open", "new_pattern": "open2", "seams": ["io"],
        "idempotency_check": { "contains": "open2" }
    });
    let mut seam = step("api_breaking_change", parameters);
    seam["remedy"] = "port it by hand".into();
    let site = site(
        &format!("{FOLDER}exclude = 'build'\nstitcher = ['./stitch']\n{verify}"),
        json!([
            create("before.txt", "staged"),
            seam,
            in_files("*.yml", rename("a", "b"))
        ]),
    );
    site.write(
        "stitch",
        format!("#!/bin/sh\ncat > \"$(dirname \"$0\")/task\"\n{script}\n"),
    );
    fs::set_permissions(site.path("stitch"), fs::Permissions::from_mode(0o755)).unwrap();
    for (name, text) in [
        ("src/old.c", "open"),
        ("src/done.c", "open2"),
        ("src/half.c", "open2 open"),
        ("app.yml", "a: 1"),
    ] {
        site.write(format!("data/{name}"), text);
    }
    site
}

const VERIFY: &str = "verify = ['grep', '-q', 'b: 1', 'app.yml']";

#[test]
fn the_stitcher_gets_one_bounded_task_in_the_staged_copy() {
    let script = "cp before.txt src/old.c; rm src/half.c; echo -n new > src/new.c; mkdir build; touch build/out";
    let site = stitched(script, VERIFY);
    let before = site.files("data");
    site.ok("migrate --from 1 --yes --note careful --note please");
    let task: Value = serde_json::from_str(&site.read("task")).unwrap();
    assert_eq!(task["files"], json!(["src/half.c", "src/old.c"]));
    assert_eq!(task["notes"], json!(["careful", "please"]));
    assert_eq!(task["parameters"]["seams"], json!(["io"]));
    assert_eq!(
        texts(&site),
        [
            "app.yml: b: 1",
            "before.txt: staged",
            "src/done.c: open2",
            "src/new.c: new",
            "src/old.c: staged"
        ]
    );
    site.ok("rollback --yes");
    assert_eq!(site.files("data"), before);
}

#[test]
fn when_the_stitcher_or_verify_fails_the_copy_is_discarded_and_history_says_why() {
    for (script, verify, diagnosis) in [
        (
            "echo 1 > src/old.c; echo stuck here; exit 3",
            VERIFY,
            "stuck here",
        ),
        ("echo 1 > app.yml", VERIFY, "outside its task: app.yml"),
        (
            "echo 1 > src/done.c",
            VERIFY,
            "outside its task: src/done.c",
        ),
        ("touch notes.txt", VERIFY, "outside its task: notes.txt"),
        (
            "ln -sf done.c src/old.c",
            VERIFY,
            "outside its task: src/old.c",
        ),
        (
            "echo 1 > src/old.c",
            "verify = ['sh', '-c', 'echo does not build; false']",
            "does not build",
        ),
    ] {
        let site = stitched(script, verify);
        let before = site.files("data");
        site.run(FROM_1)
            .exits(1)
            .says(diagnosis)
            .says("port it by hand");
        assert_eq!(site.files("data"), before);
        let entry = &site.ok("history --json").json()[0];
        let suspects =
            json!([{ "step": "app 1 -> 2 api_breaking_change", "remedy": "port it by hand" }]);
        assert_eq!(entry["diagnosis"]["suspects"], suspects);
        assert!(entry["failure"].as_str().unwrap().contains(diagnosis));
        assert!(
            site.all_files("data/.upcaster")
                .keys()
                .all(|path| !path.to_string_lossy().contains("pending"))
        );
    }
}

#[test]
fn a_step_is_refused_where_the_store_cannot_take_it() {
    let site = stitched("", "");
    site.refuses(FROM_1, 3).says("set the store's `verify`");
    site.write("data.jsonl", "{\"v\":1}");
    site.write("versioned/one", "{\"v\":1}");
    for (settings, command, message) in [
        (
            format!("{FOLDER}{VERIFY}"),
            FROM_1,
            "stitcher = [\"./tools/rewrite\"]",
        ),
        (
            "jsonl = 'data.jsonl'".into(),
            FROM_1,
            "file_create: it is for a folder",
        ),
        (
            "folder = 'versioned'\nversion = { field = '/v' }".into(),
            "migrate --yes",
            "acts on a store as a whole",
        ),
    ] {
        site.configure(&format!("[stores.app]\n{settings}"));
        site.refuses(command, 3).says(message);
    }
}

#[test]
fn in_a_component_a_function_stitches_in_the_sandbox() {
    let settings = format!("[stores.seamed]\n{FOLDER}");
    let site = Site::new("mixed", &settings);
    for (name, text) in [("old.c", "open"), ("done.c", "open2"), ("other.h", "open")] {
        site.write(format!("data/{name}"), text);
    }
    site.refuses(FROM_1, 3).says("set the store's `verify`");
    site.configure(&format!(
        "{settings}verify = ['grep', '-q', 'open2', 'old.c']"
    ));
    site.ok(FROM_1)
        .says("the plugin's function does it, in the sandbox")
        .says("skipped 1 time");
    assert_eq!(
        texts(&site),
        ["done.c: open2", "old.c: open2", "other.h: open"]
    );
}

#[test]
fn sql_becomes_a_changeset_once_or_fails_where_nothing_would_run_it() {
    let sql = |id: &str| {
        step(
            "schema_migration",
            json!({ "id": id, "sql": "select 1;", "idempotency_check": "checksum" }),
        )
    };
    let site = site(FOLDER, json!([sql("one"), sql("two"), sql("one")]));
    site.write("data/pom.xml", "<project/>");
    site.run(FROM_1).exits(1).says("Flyway").says("Liquibase");
    site.write("data/db/migration/V1__start.sql", "select 0;");
    site.ok(FROM_1);
    let names: Vec<_> = site.files("data/db/migration").into_keys().collect();
    assert_eq!(
        names,
        ["V1__start.sql", "V2__one.sql", "V3__two.sql"].map(std::path::PathBuf::from)
    );
}

#[test]
fn an_alternative_that_is_offered_is_reachable_feasible_and_nearest() {
    const DOMAINS: [&str; 3] = ["a", "b", "c"];
    let mut random = fastrand::Rng::with_seed(5);
    let site = site(&format!("{FOLDER}domains = {DOMAINS:?}"), json!([]));
    site.write("data/file", "{}");
    let mut refusals = 0;
    for _ in 0..150 {
        let steps = DOMAINS.iter().flat_map(|domain| {
            (1..4).map(move |n| json!({ "domain": domain, "from_version": n, "to_version": n + 1, "type": "json_patch", "parameters": { "patch": [] } }))
        });
        let mut plugin: Value = serde_json::from_str(&manifest(steps.collect())).unwrap();
        // When one domain is at least at `when`, another must be below `limit`, or must not.
        let rules: Vec<_> = (0..4)
            .map(|_| {
                (
                    random.usize(..3),
                    random.u64(2..5),
                    random.usize(..3),
                    random.u64(2..5),
                    random.bool(),
                )
            })
            .collect();
        for (kind, is_required) in [("requires", true), ("incompatible", false)] {
            let rule = |&(first, when, other, limit, _): &(usize, u64, usize, u64, bool)| json!({ "when": { DOMAINS[first]: format!(">={when}") }, "domain": DOMAINS[other], "versions": format!("<{limit}") });
            plugin["compatibility"][kind] = rules
                .iter()
                .filter(|rule| rule.4 == is_required)
                .map(rule)
                .collect();
        }
        site.write("migrations/app.json", plugin.to_string());
        let works = |set: &[u64; 3]| {
            (rules.iter()).all(|&(first, when, other, limit, is_required)| {
                set[first] < when || (set[other] < limit) == is_required
            })
        };
        let asked = [(); 3].map(|()| random.u64(2..5));
        let distance = |set: &[u64; 3]| (0..3).map(|n| set[n].abs_diff(asked[n])).sum::<u64>();
        let every = (1..64).map(|n| [n % 4 + 1, n / 4 % 4 + 1, n / 16 + 1]);

        let each = |set: [u64; 3]| {
            (0..3)
                .map(|n| format!("{}={}", DOMAINS[n], set[n]).parse().unwrap())
                .collect()
        };
        let request = upcaster::Request {
            from: each([1; 3]),
            to: each(asked),
            ..Default::default()
        };
        let plan = upcaster::Project::open(site.path("upcaster.toml"))
            .unwrap()
            .status(&request)
            .unwrap();
        assert_eq!(plan.infeasible.is_none(), works(&asked));
        if let Some(infeasible) = plan.infeasible {
            let offered: Vec<_> = (infeasible.alternatives.iter())
                .map(|set| DOMAINS.map(|domain| set[domain].generation().unwrap()))
                .collect();
            assert!(offered.iter().all(works));
            assert_eq!(
                offered.first().map(distance),
                every.filter(works).map(|set| distance(&set)).min(),
                "{rules:?} {asked:?}"
            );
            refusals += 1;
        }
    }
    assert!(refusals > 50);
}

#[test]
fn a_store_that_is_left_out_of_a_run_still_counts_for_feasibility() {
    let site = shop();
    let store = |name: &str| {
        format!("[stores.{name}]\nfolder = '{name}'\nversion = {{ file = 'v', field = '/v' }}\n")
    };
    site.configure(&(store("flyway") + &store("spring-boot")));
    site.write("flyway/v", r#"{"v":"9.0.0"}"#);
    site.write("spring-boot/v", r#"{"v":"3.2.0"}"#);
    site.ok("plan --to spring-boot=3.3.0");
    site.refuses("plan spring-boot --to 3.3.0", 3)
        .says("requires flyway >=10.0.0, and not flyway 9.0.0");
}

#[test]
fn a_move_takes_all_of_a_folder_with_its_permissions_or_fails() {
    let settings =
        format!("{FOLDER}exclude = '**/*.bak'\nversion = {{ file = 'own/v', field = '/v' }}");
    let with = |from: &str, to: &str, more: &str| {
        let site = site(&settings, json!([relocate(from, to)]));
        site.write("data/own/v", r#"{"v":1}"#);
        ["a/b/x", more]
            .iter()
            .for_each(|path| site.write(format!("data/{path}"), "same"));
        site
    };
    for (site, message) in [
        (with("a/b", "a", "a/b/b/x"), "would land within a/b again"),
        (with("a", "c", "a/x.bak"), "a/x.bak would stay behind"),
        (with("own", "c", "y"), "own/v holds the store's `version`"),
    ] {
        let before = site.files("data");
        site.run("migrate --yes").exits(1).says(message);
        assert_eq!(site.files("data"), before);
    }
    let site = with("a", "c", "a/y");
    fs::set_permissions(site.path("data/a/b"), fs::Permissions::from_mode(0o700)).unwrap();
    site.ok("migrate --yes");
    assert_eq!(
        site.path("data/c/b")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
}

#[test]
fn work_that_is_left_undone_is_never_silent() {
    let mut fooled = rename("old", "new");
    fooled["parameters"]["idempotency_check"] = json!({ "contains": "new" });
    let mut typo = rename("odl", "other");
    typo["parameters"]["file"] = "*.yml".into();
    let site = site(FOLDER, json!([fooled, typo]));
    site.write("data/real/base.yml", "");
    symlink("real/base.yml", site.path("data/app.yml")).unwrap();
    site.refuses(FROM_1, 3)
        .says("a step is for app.yml, which is a link");
    fs::remove_file(site.path("data/app.yml")).unwrap();
    site.write("data/app.yml", "old: 1 # new soon\n");
    (site.ok(FROM_1))
        .says("skipped, though it would have changed the record")
        .says("config_rename found nothing to change");

    stitched("", VERIFY)
        .ok(FROM_1)
        .says("left its `old_pattern`");
    (stitched("chmod +x src/old.c", VERIFY).run(FROM_1).exits(1))
        .says("outside its task: src/old.c");
}

#[test]
fn a_bump_leaves_no_form_of_its_dependency_behind() {
    let bump = |dependency| {
        let parameters = json!({ "dependency": dependency, "version": "9.0.0", "idempotency_check": "checksum" });
        site(FOLDER, json!([step("dependency_version_bump", parameters)]))
    };
    for script in [
        "dependencySet('g:1.0') { entry 'lib' }",
        "dependencySet(version: '1.0', group: 'g') {\n entry 'other'\n entry 'lib' }",
        "implementation \"g:$name:1.0\"",
    ] {
        let site = bump("g:lib");
        site.write("data/build.gradle", script);
        site.run(FROM_1).exits(1).says("build.gradle").says("line ");
    }
    for (dependency, file, text) in [
        (
            "g.id",
            "build.gradle",
            "plugins { id 'g.id' \\\n version '1.0.0' }",
        ),
        (
            "@s/a",
            "package.json",
            r#"{"overrides":{"b":{"@s/a":"1.0.0"},"a":"1.1.1"},"resolutions":{"**/@s/a":"1.0.0"}}"#,
        ),
    ] {
        let site = bump(dependency);
        site.write(format!("data/{file}"), text);
        site.ok(FROM_1);
        assert_eq!(
            site.read(format!("data/{file}")),
            text.replace("1.0.0", "9.0.0")
        );
    }
}
