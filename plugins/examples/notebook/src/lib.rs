//! Upgrades Jupyter notebooks from formats 2 and 3 to format 4, as the `nbformat` library does.

mod lines;
mod losses;
mod outputs;
#[cfg(test)]
mod tests;
mod v3;
mod v4;

upcaster_sdk::plugin! {
    name: "notebook",
    steps: [
        document(v3::upgrade) {
            from: 2,
            to: 3,
            summary: "multi-line text becomes strings, and cells get metadata",
            remedy: "repair the notebook, or move it out of the store",
            examples: [{
                old: {
                    "nbformat": 2,
                    "worksheets": [{"cells": [{"cell_type": "markdown", "source": ["a", "b"]}]}]
                },
                new: {
                    "nbformat": 3,
                    "nbformat_minor": 0,
                    "worksheets": [{
                        "cells": [{"cell_type": "markdown", "source": "a\nb", "metadata": {}}]
                    }]
                },
            }],
        },
        document(v4::upgrade) {
            from: 3,
            to: 4,
            summary: "worksheets merge into one list of cells, and outputs become MIME bundles",
            notes: ["heading cells become Markdown", "the file is indented as Jupyter does it"],
            risks: ["the notebook's name and signature, and worksheets' metadata, are dropped"],
            remedy: "repair the notebook, or move it out of the store",
            examples: [{
                old: {
                    "metadata": {},
                    "nbformat": 3,
                    "worksheets": [{
                        "cells": [{"cell_type": "heading", "level": 2, "source": "Hi"}]
                    }]
                },
                new: {
                    "metadata": {},
                    "nbformat": 4,
                    "nbformat_minor": 5,
                    "cells": [{
                        "cell_type": "markdown", "id": "cell-0", "metadata": {}, "source": ["## Hi"]
                    }]
                },
            }],
        },
    ],
}
