//! Fixed-size records, and the steps that the host derives from their layouts.

use std::fs;

use serde_json::{Value, json};
use upcaster::Migrator;

use crate::support::{Site, cache, plugin_with_manifest, with_section};

/// Its manifest is embedded, so that nothing needs compiling.
fn plugin(layouts: Value) -> Vec<u8> {
    let manifest = json!({"name": "p", "domains": {"p": {"layouts": layouts}}}).to_string();
    with_section(
        plugin_with_manifest(&manifest),
        "upcaster-manifest",
        &manifest,
    )
}

/// A type's name, its width, and its range if it is an integer.
type Type = (String, usize, Option<[i128; 2]>);

fn types() -> Vec<Type> {
    let others = [
        ("bool", 1),
        ("f32", 4),
        ("f64", 8),
        ("bytes(1)", 1),
        ("bytes(4)", 4),
        ("bytes(9)", 9),
    ];
    let integers = [1, 2, 4, 8].into_iter().flat_map(|width| {
        let (bits, half) = (width * 8, 1i128 << (width * 8 - 1));
        [
            (format!("u{bits}"), width, Some([0, 2 * half - 1])),
            (format!("i{bits}"), width, Some([-half, half - 1])),
        ]
    });
    integers
        .chain(others.map(|(name, width)| (name.to_owned(), width, None)))
        .collect()
}

/// The values to try, before and after, if the new type holds every value of the old.
fn lossless(
    (old, old_width, old_range): &Type,
    (new, new_width, new_range): &Type,
) -> Option<Vec<[Vec<u8>; 2]>> {
    match (old_range, new_range) {
        (Some([low, high]), Some([floor, ceiling])) if floor <= low && high <= ceiling => {
            let both =
                |n: i128| [old_width, new_width].map(|width| n.to_le_bytes()[..*width].to_vec());
            Some(
                [*low, low + 1, (-1).max(*low), 0, high - 1, *high]
                    .map(both)
                    .into(),
            )
        }
        _ if (&**old, &**new) == ("f32", "f64") => {
            let extremes = [
                f32::MIN,
                f32::MAX,
                f32::from_bits(1),
                -0.0,
                0.1,
                f32::INFINITY,
            ];
            Some(
                extremes
                    .map(|n| {
                        [
                            n.to_le_bytes().to_vec(),
                            f64::from(n).to_le_bytes().to_vec(),
                        ]
                    })
                    .into(),
            )
        }
        _ if old == new
            || (old.starts_with("bytes") && new.starts_with("bytes") && old_width < new_width) =>
        {
            Some(vec![[
                vec![0xff; *old_width],
                [vec![0xff; *old_width], vec![0; new_width - old_width]].concat(),
            ]])
        }
        _ => None,
    }
}

#[test]
fn every_widening_is_exact_at_its_extremes_and_no_lossy_pair_passes() {
    let layout = |(name, width, _): &Type| json!({"size": width, "fields": [{"name": "x", "type": name, "offset": 0}]});
    let mut widenings = 0;
    for old in &types() {
        for new in &types() {
            let plugin = plugin(json!({"1": layout(old), "2": layout(new)}));
            let migrator = Migrator::builder()
                .plugin_bytes("p", plugin)
                .cache(Some(cache()))
                .build()
                .unwrap();
            let Some(values) = lossless(old, new) else {
                let error = migrator.upcast("p", 1, &vec![0; old.1]).unwrap_err();
                assert!(
                    error.is_refusal()
                        && error
                            .to_string()
                            .contains(&format!("`x` ({} -> {})", old.0, new.0))
                );
                continue;
            };
            widenings += usize::from(old != new);
            for [before, after] in values {
                assert_eq!(
                    *migrator.upcast("p", 1, &before).unwrap(),
                    after,
                    "{} to {}",
                    old.0,
                    new.0
                );
            }
        }
    }
    assert_eq!(widenings, 18 + 1 + 3);
}

#[test]
fn mixed_versions_of_different_sizes_share_a_file() {
    let field = |name, ty, offset| json!({"name": name, "type": ty, "offset": offset});
    let site = Site::empty();
    site.configure(
        "[stores.p]\nfixed = 'data.bin'\nversion = { header = { offset = 0, type = 'u8' } }",
    );
    let added = json!({"name": "lives", "type": "u8", "offset": 3, "default": 3});
    site.write("migrations/p.wasm", plugin(json!({
        "1": {"size": 3, "fields": [field("v", "u8", 0), field("old", "u8", 1), field("x", "i8", 2)]},
        "5": {"size": 4, "fields": [field("v", "u8", 0), field("x", "i16", 1), added]},
    })));
    let old = [&[1, 9, 0xfe][..], &[5, 7, 0, 1]].concat().repeat(60_000);
    site.write("data.bin", [&old[..], &[6, 0, 0, 0, 0]].concat());
    site.refuses("migrate --yes", 3)
        .says("version 6, which is newer");

    site.write("data.bin", &old);
    site.ok("migrate --yes")
        .says("60,000 times: the field `old` was removed");
    assert!(
        fs::read(site.path("data.bin")).unwrap() == [5, 0xfe, 0xff, 3, 5, 7, 0, 1].repeat(60_000)
    );
    site.refuses("downgrade --to 1 --yes", 3)
        .says("breaks from version 5 to 1, in `x` (i16 -> i8)");
    site.ok("rollback --yes");
    assert!(fs::read(site.path("data.bin")).unwrap() == old);
}

#[test]
fn a_plain_data_step_gives_a_file_its_record_size() {
    let site = Site::new("player", "[stores.stats]\nfixed = 'data.bin'");
    let old: Vec<u8> = (0..50_000)
        .flat_map(|n| [75, n])
        .flat_map(i32::to_le_bytes)
        .collect();
    site.write("data.bin", &old[..old.len() - 3]);
    site.refuses("migrate --yes", 3).says("no stamp");
    site.run("migrate --from 1 --yes")
        .exits(1)
        .says("record 50000: at byte 399992: the file is cut short, with 5 bytes");

    site.write("data.bin", &old);
    site.ok("migrate --from 1 --yes").says("50,000 changed");
    let new: Vec<u8> = (0..50_000)
        .flat_map(|n| [0.75f32.to_bits(), n, 0])
        .flat_map(u32::to_le_bytes)
        .collect();
    assert!(fs::read(site.path("data.bin")).unwrap() == new);
    site.write("data.bin", [&new[..], &[0; 12]].concat());
    site.refuses("rollback --yes", 3).says("data.bin (edited)");
    site.ok("rollback --yes --force");
    assert!(fs::read(site.path("data.bin")).unwrap() == old);

    let site = Site::new("probe", "[stores.raw]\nfixed = 'data.bin'");
    site.write("data.bin", "xy");
    site.refuses("migrate --from 1 --yes", 3)
        .says("size of a `raw` record at version 1 is unknown");
}

#[test]
fn bytes_that_no_field_names_are_kept_or_reported_and_a_header_is_left_alone() {
    let migrator = |kind: &str, offset: usize| {
        let layout = |kind, offset| serde_json::json!({ "size": 12, "fields": [{ "name": "h", "type": kind, "offset": offset }] });
        let layouts = serde_json::json!({ "1": layout("i16", 6), "2": layout(kind, offset) });
        let manifest =
            serde_json::json!({ "name": "app", "domains": { "app": { "layouts": layouts } } });
        (upcaster::Migrator::builder()
            .plugin_bytes("app", manifest.to_string().into_bytes())
            .build())
        .unwrap()
    };
    let header = upcaster::Versioning::header(4, "u16le").unwrap();
    for (old, losses) in [(b"SAVE\x01\x0090\0\0zz", 0), (b"SAVE\x01\x0090x\0zz", 1)] {
        let new = migrator("i32", 6).upcast("app", &header, old).unwrap();
        assert_eq!(
            (&*new, new.losses.len()),
            (&b"SAVE\x02\x0090\0\0zz"[..], losses)
        );
    }
    let error = migrator("i32", 4)
        .upcast("app", &header, b"SAVE\x01\x0090\0\0zz")
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("do not leave the version alone in bytes 4 to 5"),
        "{error}"
    );
}
