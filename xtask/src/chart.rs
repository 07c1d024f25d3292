//! Draws the performance page's first table, so that its figures are typed only once.

use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result};

use crate::toolchain::root;

const ROW: usize = 28;
const TOP: usize = 36;
/// Where the ratio 1 is, and how much wider a bar gets for ten times the ratio.
const ONE: f64 = 430.0;
const DECADE: f64 = 130.0;

pub fn draw() -> Result<()> {
    let page = fs::read_to_string(root().join("docs/performance.md"))?;
    let table = page.lines().skip_while(|line| !line.starts_with("| ---"));
    let rows: Vec<_> = (table.skip(1).take_while(|line| line.starts_with('|'))).collect();
    let bottom = TOP + ROW * rows.len();
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="12" y="22" font-weight="bold">How many times as fast as each peer upcaster is, on a logarithmic scale</text>
"#,
        bottom + 28
    );
    let across = |ratio: f64| (ONE + DECADE * ratio.log10()).round();
    for ratio in [1.0, 10.0, 100.0] {
        let (x, y) = (across(ratio), bottom + 18);
        writeln!(svg, r#"<path d="M{x} {TOP}V{bottom}" stroke="silver"/>"#)?;
        writeln!(
            svg,
            r#"<text x="{x}" y="{y}" text-anchor="middle">{ratio}</text>"#
        )?;
    }
    for (place, row) in rows.iter().enumerate() {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let ["", job, peer, _, _, ratio, target, ""] = cells[..] else {
            anyhow::bail!("a row needs a job, a peer, two times, a ratio and a target: {row}");
        };
        let end = across(ratio.parse().with_context(|| format!("in {row}"))?);
        let (colour, note) = match target.contains("missed") {
            true => ("darkorange", ", short of the target"),
            false => ("steelblue", ""),
        };
        let (label, y) = (
            format!("{job}: {peer}").replace('`', ""),
            TOP + ROW * place + 14,
        );
        let (x, baseline) = (end.max(ONE) + 6.0, y + 5);
        writeln!(
            svg,
            r#"<text x="12" y="{baseline}">{label}</text>
<path d="M{ONE} {y}H{end}" stroke="{colour}" stroke-width="18"/>
<text x="{x}" y="{baseline}">{ratio}{note}</text>"#
        )?;
    }
    Ok(fs::write(
        root().join("docs/performance.svg"),
        svg + "</svg>\n",
    )?)
}
