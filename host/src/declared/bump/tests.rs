use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn bump(dependency: &str, version: &str) -> Bump {
    serde_json::from_value(json!({ "dependency": dependency, "version": version })).unwrap()
}

fn apply(bump: &Bump, path: &str, text: &str) -> Result<String, String> {
    let subject = Subject {
        path: Some(path),
        body: text.as_bytes(),
    };
    let mut out = Vec::new();
    let applied = bump.apply(subject, &mut out);
    assert_eq!(out.is_empty(), applied != Ok(Applied::Changed));
    Ok(match applied? {
        Applied::Changed => String::from_utf8(out).unwrap(),
        _ => text.to_owned(),
    })
}

/// A path, a dependency, and a file with `§` wherever that dependency's version is.
const FILES: [(&str, &str, &str); 9] = [
    (
        "pom.xml",
        "org.acme:core",
        r#"<?xml version="1.0"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
	<parent><groupId>org.acme</groupId><artifactId>core</artifactId><version>§</version></parent>
	<groupId>org.acme</groupId><artifactId>core</artifactId><version>0.1</version>
	<properties><acme>${base}</acme><base> § <!-- é --></base><other>0.1</other></properties>
	<dependencyManagement><dependencies><dependency>
		<version>${acme}</version><artifactId>core</artifactId><groupId>${project.groupId}</groupId>
	</dependency></dependencies></dependencyManagement>
	<dependencies>
		<!-- <dependency><groupId>org.acme</groupId><artifactId>core</artifactId><version>0.1</version></dependency> -->
		<dependency><groupId>org.acme</groupId><artifactId>core</artifactId></dependency>
		<dependency><groupId>org.acme</groupId><artifactId>web</artifactId><version>${base}</version></dependency>
		<dependency><groupId>org.else</groupId><artifactId>core</artifactId><version>${other}</version></dependency>
	</dependencies>
	<profiles><profile><properties><base>§</base></properties><build><plugins><plugin>
		<groupId>org.acme</groupId><artifactId>core</artifactId><version>
			§
		</version>
	</plugin></plugins></build></profile></profiles>
</project>
"#,
    ),
    (
        "a/pom.xml",
        "org.apache.maven.plugins:maven-jar-plugin",
        "<project><build><plugins><plugin><artifactId>maven-jar-plugin</artifactId>
        <version><![CDATA[§]]></version></plugin></plugins></build></project>",
    ),
    (
        "build.gradle",
        "org.acme:core",
        r#"// implementation 'org.acme:core:0.1', isn't used
def quoted = name.replaceAll(/['"]/, "${x ? "}" : '"'}") /* 'org.acme:core:0.1' /* */
group = 'org.acme'
version = '0.1'
dependencies {
	implementation 'org.acme:core:§', "org.acme:core-extra:$extra", 'org.else:core:0.1'
	implementation platform("org.acme:core:§:tests@jar") // é
	implementation 'org.acme:core'
	api group: 'org.acme', name: 'core', version: '§'
	api(version: "§",
		name: 'core', group: 'org.acme') { exclude group: 'org.acme', module: 'core' }
	api group: 'org.acme', name: 'web', version: web
	substitute module('org.acme:core:0.1') using module('org.acme:core:§')
}
"#,
    ),
    (
        "settings.gradle.kts",
        "core",
        r#"/* /* "org.acme:core:0.1" */ "org.acme:core:0.1" */
val url = "jdbc:core://localhost"
val path = """C:\""" + '"'
implementation(group = "org.acme", name = "core", version = "§")
implementation("org.acme", "core", "§")
library("core", "org.acme", "core")
    .version("§")
"#,
    ),
    (
        "build.gradle.kts",
        "org.jetbrains.kotlin.jvm",
        r#"plugins {
    id("org.jetbrains.kotlin.jvm") version "§" apply false
    id("org.jetbrains.kotlin.jvm").version("§")
    id "org.jetbrains.kotlin.jvm" version '§'
    kotlin("jvm") version "§"
    kotlin("kapt") version "0.1"
    id("org.jetbrains.kotlin.jvm")
}
id("org.jetbrains.kotlin.jvm")
version = "0.1"
"#,
    ),
    (
        "gradle/libs.versions.toml",
        "org.acme.kit:core",
        r#"[versions]
acme = '§' # é
other = "0.1"
[libraries]
a = "org.acme.kit:core:§"
b = { module = "org.acme.kit:core", version.ref = "acme" }
c = { group = "org.acme.kit", name = "core", version = "§" }
d = { module = "org.acme.kit:core" }
e = { module = "org.else:core", version.ref = "other" }
[plugins]
f = { id = "org.acme.kit.gradle", version = { ref = "acme" } }
"#,
    ),
    (
        "libs.versions.toml",
        "org.acme:org.acme.gradle.plugin",
        "[plugins]\na = 'org.acme:§'\nb = { id = 'org.acme', version = '§' }\nc = 'x:0.1'\n",
    ),
    (
        "package.json",
        "@acme/core",
        r#"{
	"name": "@acme/core", "version": "0.1.0", "scripts": { "@acme/core": "0.1.0" },
	"devDependencies": { "@acme/core" : "~§", "core": "file:é" },
	"dependencies": { "@acme/core": "^§" },
	"peerDependencies": { "@acme/core": ">= §" },
	"optionalDependencies": { "@acme/core": "§" },
	"overrides": { "@acme/core": "$@acme/core" }, "resolutions": { "@acme/core": "§" }
}"#,
    ),
    (
        "Cargo.toml",
        "core",
        r#"[package]
name = "core" # é
version = "0.1.0"
[dependencies]
core = "§"
[dev-dependencies]
core = { package = "other", version = "0.1" }
mine = { package = "core", version = '=§', features = ["a"] }
[build-dependencies]
core.workspace = true
[target.'cfg(unix)'.dependencies.core]
version = """~§"""
[workspace.dependencies]
core.version = "§"
"#,
    ),
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn only_lower_versions_change_and_twice_equals_once(
        (path, dependency, file) in prop::sample::select(&FILES[..]),
        old in (0..3, 0..12, 0..3),
        new in (0..3, 0..12, 0..3),
        line_end in prop::sample::select(&["\n", "\r\n"][..]),
        mark in prop::sample::select(&["", "\u{feff}"][..]),
    ) {
        let name = |(a, b, c)| format!("{a}.{b}.{c}");
        let at = |v| format!("{mark}{file}").replace('§', &name(v)).replace('\n', line_end);
        let bump = bump(dependency, &name(new));
        let once = apply(&bump, path, &at(old)).unwrap();
        prop_assert_eq!(&once, &at(old.max(new)));
        prop_assert_eq!(&apply(&bump, path, &once).unwrap(), &once);
    }

    #[test]
    fn a_damaged_file_fails_or_settles(
        (path, dependency, file) in prop::sample::select(&FILES[..]),
        cut: prop::sample::Index,
        len in prop::sample::select(&[1, 2, 7, 10_000][..]),
    ) {
        let mut text: Vec<_> = file.replace('§', "1.0").chars().collect();
        let start = cut.index(text.len());
        text.drain(start..text.len().min(start + len));
        let bump = bump(dependency, "2.0");
        if let Ok(once) = apply(&bump, path, &String::from_iter(text)) {
            prop_assert_eq!(apply(&bump, path, &once), Ok(once));
        }
    }
}

#[track_caller]
fn fails(path: &str, text: &str, cause: &str) {
    let error = apply(&bump("a", "2.0"), path, &format!("\n{text}")).unwrap_err();
    assert!(error.starts_with("line 2: "), "{text}: {error}");
    assert!(error.contains(cause), "{text}: {error}");
}

fn pom(properties: &str, artifacts: &[(&str, &str, &str)]) -> String {
    let dependencies = artifacts.iter().map(|(group, name, version)| {
        format!(
            "<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>\
             <version>{version}</version></dependency>"
        )
    });
    let dependencies: String = dependencies.collect();
    format!(
        "<project><properties>{properties}</properties>\
         <dependencies>{dependencies}</dependencies></project>"
    )
}

#[test]
fn maven_refuses_what_it_cannot_change_alone() {
    let a = |version| ("g", "a", version);
    let shared = [a("${v}"), ("h", "b", "${w}")];
    for (text, cause) in [
        (pom("", &[a("${v}")]), "do not define"),
        (pom("<v>${v}</v>", &[a("${v}")]), "refer to each other"),
        (pom("<v>1</v>", &[a("${v}.0")]), "not one plain version"),
        (pom("", &[a("[1,2)")]), "not one plain version"),
        (pom("", &[a("1<!-- -->.0")]), "in pieces"),
        (pom("", &[a("1"), ("h", "a", "1")]), "both `g` and `h`"),
        (pom("", &[("g", "a${x}", "1")]), "cannot tell"),
        (pom("<v>1</v><w>${v}</w>", &shared), "with `h:b`"),
    ] {
        fails("pom.xml", &text, cause);
    }
    let settled = pom("<v>2.0</v><w>${v}</w>", &shared);
    assert_eq!(apply(&bump("a", "2.0"), "pom.xml", &settled), Ok(settled));
}

#[test]
fn gradle_refuses_what_is_not_written_out() {
    for (text, cause) in [
        (r#"api "g:a:$v""#, "computed"),
        (r#"api("g:a:${property("v")}")"#, "computed"),
        ("api 'g:a:' + v", "computed"),
        ("api 'g:a:1'\n  + '.0'", "computed"),
        ("api group: 'g', name: 'a', version: v", "computed"),
        ("id 'a' version v", "computed"),
        ("library('x', 'g', 'a').versionRef('v')", "computed"),
        ("api('g:a') { version { strictly '1' } }", "`version` block"),
        ("api 'g:a:1.+'", "not one plain version"),
        ("api 'g:a:1", "never ends"),
    ] {
        fails("build.gradle", text, cause);
    }
    let set = "dependencySet(group: 'g', version: '1') {\n entry 'a'\n}";
    let error = apply(&bump("a", "2"), "build.gradle", set).unwrap_err();
    assert!(error.contains("line 2: `a` takes its version"), "{error}");
    fails("build.gradle", &"\"${".repeat(100_000), "never ends");
}

#[test]
fn a_catalog_refuses_rich_and_shared_versions() {
    let a = "libraries.a = { module = 'g:a', version.ref = 'v' }";
    let b = "libraries.b = { module = 'h:b', version.ref = 'v' }";
    for (text, cause) in [
        (a.to_owned(), "not in [versions]"),
        (format!("versions.v = {{ prefer = '1' }}\n{a}"), "string"),
        (format!("versions.v = '1'\n{a}\n{b}"), "with `b`"),
    ] {
        fails("libs.versions.toml", &text, cause);
    }
}

#[test]
fn npm_and_cargo_refuse_other_sources_and_ranges() {
    let package = |entry: &str| format!(r#"{{"dependencies": {{{entry}}}}}"#);
    for spec in ["workspace:^1", "file:../a", "me/a#v1", "npm:b@1"] {
        let text = package(&format!(r#""a": "{spec}""#));
        fails("package.json", &text, "not a version from the registry");
    }
    fails("package.json", &package(r#""b": "npm:a@1""#), "`b` is");
    for spec in ["*", "1.x", "latest", "^1 || ^2", "<2"] {
        let text = package(&format!(r#""a": "{spec}""#));
        fails("package.json", &text, "not one plain version");
    }
    for (entries, cause) in [
        ("a = { path = '..', version = '1' }", "its `path`"),
        ("a = '>=1, <2'", "not one plain version"),
        ("a = '1', b = { package = 'a', version = '0.1' }", "two"),
        ("a = ", "not valid TOML"),
    ] {
        let text = format!("dependencies = {{ {entries} }}");
        fails("Cargo.toml", &text, cause);
    }
}

#[test]
fn the_step_can_bring_an_operator_or_go_down() {
    let at = |version| format!(r#"{{"dependencies": {{"a": "{version}"}}}}"#);
    let bumped = apply(&bump("a", "~2.0"), "package.json", &at("^1.0"));
    assert_eq!(bumped, Ok(at("~2.0")));
    let error = apply(&bump("a", "~2.0"), "build.gradle", "api 'g:a:1'");
    assert!(error.unwrap_err().contains("drop the operator"));

    let down = Bump {
        allow_downgrade: true,
        ..bump("a", "1.0")
    };
    assert_eq!(apply(&down, "package.json", &at("^2")), Ok(at("^1.0")));
}

#[test]
fn qualifiers_are_ordered() {
    let maven = "1-alpha2 1-alpha10 1.0-M1 1.0.CR1 1-RC2 1-SNAPSHOT 1.0.Final 1-sp1 1.0.1 1.10";
    let semver = "1.0.0-1 1.0.0-canary 1.0.0-rc.2 1.0.0-rc.10 1.0.0+9 v1.0.1";
    for (ascending, semver) in [(maven, false), (semver, true)] {
        let parse = |text| Requirement::parse(text).unwrap();
        let versions: Vec<_> = ascending.split(' ').map(parse).collect();
        for pair in versions.windows(2) {
            assert!(pair[0].compare(&pair[1], semver).is_lt(), "{pair:?}");
        }
    }
}

#[test]
fn parameters_and_files_are_checked() {
    for (dependency, version) in [("g:a:1", "1"), ("", "1"), ("a", "1\"<"), ("a", "latest")] {
        let parameters = json!({ "dependency": dependency, "version": version });
        assert!(serde_json::from_value::<Bump>(parameters).is_err());
    }
    let error = apply(&bump("a", "1"), "go.mod", "").unwrap_err();
    assert!(error.starts_with("not a build file"), "{error}");
    assert!(FILES.iter().all(|(path, ..)| is_build_file(path)));
    assert!(!is_build_file("node_modules/a/package.json"));
    assert!(!is_build_file("my-pom.xml"));
}
