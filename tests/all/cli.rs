//! Pins what the command line prints. Each file in `tests/cli/` is a transcript: lines with `$`
//! are commands, lines with `>` their input, and the rest is output. `BLESS=1` rewrites the output.

use std::fmt::Write as _;
use std::fs;

use regex_lite::Regex;

use crate::support::{Ran, Site, plugin, plugin_with_manifest, repository};

macro_rules! transcripts {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

transcripts!(first_run versions failures bad_plugins project_file pipe init undo help layouts nested declarative bad_manifests approval);

fn check(name: &str) {
    let file = repository().join(format!("tests/cli/{name}.txt"));
    let expected = fs::read_to_string(&file).unwrap();
    let site = Site::empty();
    let mut actual = String::new();
    let mut lines = expected.lines().peekable();
    while let Some(line) = lines.next() {
        // A command's own Markdown has headings too, but no command after them.
        if line.starts_with("## ") && lines.peek().is_some_and(|next| next.starts_with("$ ")) {
            let gap = if actual.is_empty() { "" } else { "\n" };
            writeln!(actual, "{gap}{line}").unwrap();
        } else if let Some(command) = line.strip_prefix("$ ") {
            writeln!(actual, "{line}").unwrap();
            let mut input = String::new();
            while let Some(line) = lines.next_if(|line| line.starts_with('>')) {
                writeln!(actual, "{line}").unwrap();
                writeln!(input, "{}", line.get(2..).unwrap_or("")).unwrap();
            }
            actual += &steady(&site, &execute(&site, command, &input));
        }
    }
    if std::env::var_os("BLESS").is_some() {
        return fs::write(file, actual).unwrap();
    }
    let diff = similar::TextDiff::from_lines(&expected, &actual);
    assert!(
        expected == actual,
        "{name}.txt differs:\n{}",
        diff.unified_diff()
    );
}

fn execute(site: &Site, command: &str, input: &str) -> String {
    let (verb, rest) = command.split_once(' ').unwrap_or((command, ""));
    match verb {
        "write" => site.write(rest, input),
        "remove" => fs::remove_file(site.path(rest)).unwrap(),
        "plugin" => site.write(
            format!("migrations/{rest}.wasm"),
            fs::read(plugin(rest)).unwrap(),
        ),
        "manifest" => site.write(rest, plugin_with_manifest(input)),
        "wat" => site.write(rest, wat::parse_str(input).unwrap()),
        "sql" => site.sql(rest),
        "cat" => return site.read(rest),
        "rows" => return site.rows(rest).join("\n") + "\n",
        "upcaster" => {
            site.write("input", input);
            let input = fs::File::open(site.path("input")).unwrap();
            let mut command = site.command(rest);
            let ran: Ran = command.stdin(input).output().unwrap().into();
            let diagnostics: String = ran
                .stderr
                .lines()
                .map(|line| format!("! {line}\n"))
                .collect();
            let status = ran.status.filter(|status| *status != 0);
            let status: String = status
                .iter()
                .map(|status| format!("[exit {status}]\n"))
                .collect();
            return ran.stdout + &diagnostics + &status;
        }
        _ => panic!("there is no command `{verb}`"),
    }
    String::new()
}

/// Hides what differs from run to run.
fn steady(site: &Site, output: &str) -> String {
    let folder = site.path("").canonicalize().unwrap();
    let output = output.replace(folder.to_str().unwrap(), "HERE");
    let changing = [
        (r"\d{4}-\d\d-\d\d[ T][\d:.]+", "TIME"),
        (r"\b[0-9a-f]{64}\b", "HASH"),
        (r"(/\d+)-[0-9a-f]{8}\.", "$1-RUN."),
        (r#""run": "\w+""#, r#""run": "RUN""#),
        (r"\([\d.]+ s\)", "(SECONDS)"),
        (r#""seconds": [\d.e-]+"#, r#""seconds": 0"#),
        (r"(\.wasm, |Deleted )[\d.,]+ \w+", "${1}SIZE"),
        (r"\S*upcaster-report-\w+", "REPORT"),
        (r"src/lib.rs:\d+:\d+", "src/lib.rs:LINE"),
        (r"(?m) +$", ""),
    ];
    changing.iter().fold(output, |text, (pattern, with)| {
        Regex::new(pattern)
            .unwrap()
            .replace_all(&text, *with)
            .into_owned()
    })
}

#[test]
fn bash_completes_a_command_and_its_flag() {
    let site = Site::empty();
    site.write("script", site.ok("completions bash").stdout);
    let complete = "source ./script; COMP_WORDS=(upcaster migrate --dry); COMP_CWORD=2
        _upcaster upcaster --dry migrate; echo $COMPREPLY";
    let bash = site
        .program("bash")
        .args(["-c", complete])
        .output()
        .unwrap();
    assert_eq!(Ran::from(bash).stdout, "--dry-run\n");
}
