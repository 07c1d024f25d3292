//! Migrates OpenTimelineIO timelines, in stores with `version = { tag = "OTIO_SCHEMA" }`.
//!
//! Each step gets one tagged object, from any depth. The host writes the new version into the tag
//! afterwards, which is why the examples' results still have the old one.

use serde_json::json;
use upcaster_sdk::json::{Kind, Value};
use upcaster_sdk::{Call, Document, Result};

const TAG: &str = "OTIO_SCHEMA";
const DEFAULT_MEDIA: &str = "DEFAULT_MEDIA";

upcaster_sdk::plugin! {
    name: "otio",
    // These have no steps, but declaring them refuses files from a newer library.
    domains: {
        "Box2d": { current: 1 },
        "ExternalReference": { current: 1 },
        "FreezeFrame": { current: 1 },
        "Gap": { current: 1 },
        "GeneratorReference": { current: 1 },
        "LinearTimeWarp": { current: 1 },
        "MissingReference": { current: 1 },
        "RationalTime": { current: 1 },
        "SerializableCollection": { current: 1 },
        "Stack": { current: 1 },
        "TimeRange": { current: 1 },
        "Timeline": { current: 1 },
        "Track": { current: 1 },
        "Transition": { current: 1 },
        "V2d": { current: 1 },
    },
    steps: [
        document(name_the_reference) {
            domain: "Clip",
            from: 1,
            to: 2,
            summary: "media_reference becomes the active one of media_references",
            examples: [{
                old: {
                    "OTIO_SCHEMA": "Clip.1",
                    "media_reference": {"OTIO_SCHEMA": "ExternalReference.1"},
                },
                new: {
                    "OTIO_SCHEMA": "Clip.1",
                    "media_references": {"DEFAULT_MEDIA": {"OTIO_SCHEMA": "ExternalReference.1"}},
                    "active_media_reference_key": "DEFAULT_MEDIA",
                },
            }],
        },
        document(keep_the_active_reference) {
            domain: "Clip",
            from: 2,
            to: 1,
            summary: "the active one of media_references becomes media_reference",
            risks: ["a clip's other media references are lost"],
            remedy: "set `active_media_reference_key` to a member of `media_references`",
            examples: [{
                old: {
                    "OTIO_SCHEMA": "Clip.2",
                    "media_references": {"proxy": {"OTIO_SCHEMA": "ExternalReference.1"}},
                    "active_media_reference_key": "proxy",
                },
                new: {
                    "OTIO_SCHEMA": "Clip.2",
                    "media_reference": {"OTIO_SCHEMA": "ExternalReference.1"},
                },
            }],
        },
        document(rename_range) {
            domain: "Marker",
            from: 1,
            to: 2,
            summary: "range becomes marked_range",
            examples: [{
                old: {"OTIO_SCHEMA": "Marker.1", "range": {"OTIO_SCHEMA": "TimeRange.1"}},
                new: {"OTIO_SCHEMA": "Marker.1", "marked_range": {"OTIO_SCHEMA": "TimeRange.1"}},
            }],
        },
        // A tag that a step changes to another domain stands, so these never reach version 2.
        document(sequence_to_track) {
            domain: "Sequence",
            from: 1,
            to: 2,
            summary: "Sequence becomes Track",
            examples: [{ old: {"OTIO_SCHEMA": "Sequence.1"}, new: {"OTIO_SCHEMA": "Track.1"} }],
        },
        document(filler_to_gap) {
            domain: "Filler",
            from: 1,
            to: 2,
            summary: "Filler becomes Gap",
            examples: [{ old: {"OTIO_SCHEMA": "Filler.1"}, new: {"OTIO_SCHEMA": "Gap.1"} }],
        },
        document(respell_collection) {
            domain: "SerializeableCollection",
            from: 1,
            to: 2,
            summary: "SerializeableCollection becomes SerializableCollection",
            examples: [{
                old: {"OTIO_SCHEMA": "SerializeableCollection.1"},
                new: {"OTIO_SCHEMA": "SerializableCollection.1"},
            }],
        },
    ],
}

fn name_the_reference(clip: &mut Document, call: &mut Call) -> Result<()> {
    if !clip.has("media_reference")? {
        clip.set("media_reference", ())?;
    }
    clip.rename("media_reference", "media_references")?;
    let references = clip.at_mut("media_references")?;
    let mut reference = std::mem::replace(references, Value::object());
    if reference.kind() != Kind::Object || !reference.has(TAG)? {
        if reference.kind() != Kind::Null {
            call.report_loss("a media_reference with no OTIO_SCHEMA became a MissingReference");
        }
        reference.replace(json!({ TAG: "MissingReference.1" }))?;
    }
    references.set(DEFAULT_MEDIA, reference)?;
    clip.insert_after(
        "media_references",
        "active_media_reference_key",
        DEFAULT_MEDIA,
    )?;
    Ok(())
}

fn keep_the_active_reference(clip: &mut Document, call: &mut Call) -> Result<()> {
    let key: String = clip.get("active_media_reference_key")?;
    let active = clip.at(["media_references", key.as_str()])?.clone();
    for (name, _) in clip.at("media_references")?.members()? {
        if name != key {
            call.report_loss(format!("the inactive media reference {name:?} was removed"));
        }
    }
    clip.rename("media_references", "media_reference")?;
    clip.set("media_reference", active)?;
    clip.remove("active_media_reference_key")?;
    Ok(())
}

fn rename_range(marker: &mut Document) -> Result<()> {
    marker.rename("range", "marked_range")?;
    Ok(())
}

fn sequence_to_track(sequence: &mut Document) -> Result<()> {
    Ok(sequence.set(TAG, "Track.1")?)
}

fn filler_to_gap(filler: &mut Document) -> Result<()> {
    Ok(filler.set(TAG, "Gap.1")?)
}

fn respell_collection(collection: &mut Document) -> Result<()> {
    Ok(collection.set(TAG, "SerializableCollection.1")?)
}

#[cfg(test)]
mod tests {
    use upcaster_sdk::testing::Runner;

    use super::Plugin;

    #[test]
    fn examples_hold() -> Result<(), String> {
        Runner::new(Plugin).check_examples()
    }

    #[test]
    fn what_is_not_a_reference_becomes_a_missing_one() -> Result<(), String> {
        for (old, losses) in [
            ("{}", 0),
            (r#"{"media_reference":null}"#, 0),
            (r#"{"media_reference":"a.mov"}"#, 1),
            (r#"{"media_reference":{"url":"a.mov"}}"#, 1),
        ] {
            let new = Runner::new(Plugin).run("name_the_reference", old)?;
            assert_eq!(
                new.text(),
                r#"{"media_references":{"DEFAULT_MEDIA":{"OTIO_SCHEMA":"MissingReference.1"}},"active_media_reference_key":"DEFAULT_MEDIA"}"#
            );
            assert_eq!(new.losses.len(), losses, "{old}");
        }
        Ok(())
    }

    #[test]
    fn a_clip_comes_back_as_it_was() -> Result<(), String> {
        let old = r#"{"media_reference": {"OTIO_SCHEMA": "X.1", "rate": 24.0}, "name": "a"}"#;
        let steps = ["name_the_reference", "keep_the_active_reference"];
        let new = Runner::new(Plugin).chain(&steps, old)?;
        assert_eq!(new.text(), old);
        assert!(new.losses.is_empty());
        Ok(())
    }

    #[test]
    fn going_down_reports_inactive_references() -> Result<(), String> {
        let old =
            r#"{"media_references":{"full":1,"proxy":2},"active_media_reference_key":"proxy"}"#;
        let new = Runner::new(Plugin).run("keep_the_active_reference", old)?;
        assert_eq!(new.text(), r#"{"media_reference":2}"#);
        assert_eq!(
            new.losses,
            [r#"the inactive media reference "full" was removed"#]
        );
        Ok(())
    }
}
