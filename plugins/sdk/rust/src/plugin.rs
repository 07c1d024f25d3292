//! The macro that turns a list of functions into a plugin.

use std::any::Any;

use crate::manifest::Manifest;
use crate::{Call, Error, Outcome, Parameters, Result};

/// A plugin. [`plugin!`](crate::plugin) implements this for the `Plugin` that it defines.
pub trait Steps {
    #[doc(hidden)]
    fn manifest() -> Manifest;

    #[doc(hidden)]
    fn prepare(_parameters: &Parameters) -> Result<Option<Box<dyn Any>>> {
        Ok(None)
    }

    #[doc(hidden)]
    fn migrate(step: u32, old: &[u8], call: &mut Call<'_>) -> Result<Outcome<Vec<u8>>>;
}

/// The error for an index beyond the manifest.
#[cold]
pub fn no_such_step(step: u32, count: u32) -> Error {
    format!("there is no step {step}: the plugin has {count}, counted from 0").into()
}

/// What a declarative step gives where there is no host to carry it out.
#[cold]
pub fn not_a_function(kind: &str) -> Result<Outcome<Vec<u8>>> {
    Err(format!("upcaster itself carries out a `{kind}`; test it with `upcaster pipe`").into())
}

/// Declares a plugin: its manifest, its exports, and a unit struct `Plugin` for
/// [`Runner`](crate::testing::Runner).
///
/// ```
/// # use upcaster_sdk::{Call, Document, Outcome, Parameters, Result};
/// fn read_currency(parameters: &Parameters) -> Result<String> {
///     Ok(parameters.get("currency")?.ok_or("pass --param currency=CODE")?)
/// }
///
/// fn add_currency(order: &mut Document, call: &mut Call) -> Result<Outcome> {
///     if order.has("cancelled")? {
///         return Ok(Outcome::Dropped);
///     }
///     order.set("currency", call.prepared::<String>()?)?;
///     Ok(Outcome::EDITED)
/// }
///
/// upcaster_sdk::plugin! {
///     name: "order",
///     version: "1.4.0",
///     prepare: read_currency,
///     domains: { "order": { current: 2 } },
///     steps: [
///         document(add_currency) {
///             from: 1,
///             to: 2,
///             risks: ["cancelled orders are deleted"],
///             drops: true,
///         },
///     ],
/// }
/// ```
///
/// The top-level keys come in that order. `version` defaults to the package's; `prepare`,
/// `domains`, and the lists of rules `incompatible` and `requires`, in JSON, are optional.
/// A domain may have `current`, `compatible`,
/// `nested: { "/pointer/*": "Domain" }` and
/// `layouts: { 1: { size: 4, fields: [{ name: "hp", type: "i32", offset: 0, default: 100 }] } }`,
/// whose keys come in that order, `default` being optional.
///
/// | Kind | Function |
/// | --- | --- |
/// | `document` | `fn(&mut Document) -> Result<()>` |
/// | `typed` | `fn(Old) -> Result<New>`; `Old: Deserialize + Serialize`, `New: Serialize` |
/// | `plain` | `fn(Old) -> Result<New>`; both `bytemuck::Pod` |
/// | `bytes` | `fn(&[u8]) -> Result<Vec<u8>>` |
///
/// `declarative(config_rename) { from: 1, to: 2, parameters: { .. } }` is a step of that type, which
/// upcaster carries out. A function that stitches gives its `type` and `parameters` as keys.
///
/// Any function may take [`&mut Call`](Call) as a second argument, and may wrap its result in an
/// [`Outcome`].
///
/// A step needs `from` and `to`; a lower `to` makes it a down step. It may have `domain`,
/// `summary`, `notes`, `risks`, `remedy`, `drops`, `context`, `zero_check`, `file`,
/// `requires_stitcher`, `ignores_nested`, the JSON Schemas `old_schema` and `new_schema`, and
/// `examples`, a list of `{ old: JSON, new: JSON }` or `{ old_hex: "..", new_hex: ".." }`. A value
/// of more than one token goes in parentheses.
#[macro_export]
macro_rules! plugin {
    (
        name: $name:expr,
        $(version: $version:expr,)?
        $(prepare: $prepare:path,)?
        $(domains: {
            $($domain:literal: { $($domain_key:ident: $domain_value:tt),* $(,)? }),* $(,)?
        },)?
        $(incompatible: $incompatible:tt,)?
        $(requires: $requires:tt,)?
        steps: [
            $($kind:ident($function:path) { $($key:ident: $value:tt),* $(,)? }),* $(,)?
        ] $(,)?
    ) => {
        /// The steps of this plugin.
        pub struct Plugin;

        impl $crate::Steps for Plugin {
            fn manifest() -> $crate::__private::Manifest {
                $(const {
                    assert!(
                        $($crate::__declares!(from $key) ||)* false,
                        concat!("the step `", stringify!($function), "` needs `from`"),
                    );
                    assert!(
                        $($crate::__declares!(to $key) ||)* false,
                        concat!("the step `", stringify!($function), "` needs `to`"),
                    );
                })*
                $crate::__private::Manifest {
                    name: $name,
                    version: [$($version,)? env!("CARGO_PKG_VERSION")][0],
                    domains: vec![$($({
                        let domain = $crate::__private::Domain::default();
                        $(let domain = $crate::__set!(domain, $domain_key: $domain_value);)*
                        ($domain, domain)
                    }),*)?],
                    rules: vec![
                        $(("incompatible", $crate::__private::json!($incompatible)),)?
                        $(("requires", $crate::__private::json!($requires)),)?
                    ],
                    steps: vec![$({
                        let step = $crate::__private::Step::new(stringify!($function));
                        $(let step = $crate::__set!(step, $key: $value);)*
                        $crate::__describe!($kind, $function, step)
                    }),*],
                }
            }

            $(fn prepare(
                parameters: &$crate::Parameters,
            ) -> $crate::Result<Option<Box<dyn ::std::any::Any>>> {
                Ok(Some(Box::new($prepare(parameters)?)))
            })?

            #[inline(always)]
            fn migrate(
                step: u32,
                old: &[u8],
                call: &mut $crate::Call<'_>,
            ) -> $crate::Result<$crate::Outcome<Vec<u8>>> {
                let index = 0;
                $(
                    if step == index {
                        // Taken apart, so that a small step's result need not pass through memory.
                        return Ok(match $crate::__run!($kind, $function, old, call)? {
                            $crate::Outcome::Replaced(new) => $crate::Outcome::Replaced(new),
                            $crate::Outcome::Unchanged => $crate::Outcome::Unchanged,
                            $crate::Outcome::Dropped => $crate::Outcome::Dropped,
                        });
                    }
                    let index = index + 1;
                )*
                let _ = (old, call);
                Err($crate::__private::no_such_step(step, index))
            }
        }

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            use $crate::__private::bindings;
            type Component = $crate::__private::Component<Plugin>;
            bindings::export!(Component with_types_in bindings);
        };
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __declares {
    (from from) => {
        true
    };
    (to to) => {
        true
    };
    ($wanted:ident $other:ident) => {
        false
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __describe {
    (plain, $function:path, $step:ident) => {
        $crate::__private::plain::describe($function, $step)
    };
    (declarative, $type:path, $step:ident) => {
        $step.declarative()
    };
    ($kind:ident, $function:path, $step:ident) => {
        $step
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __run {
    (declarative, $type:path, $old:ident, $call:ident) => {
        $crate::__private::not_a_function(stringify!($type))
    };
    ($kind:ident, $function:path, $old:ident, $call:ident) => {
        $crate::__private::$kind::run($function, $old, $call)
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __set {
    ($step:ident, examples: [$({ $($key:ident: $value:tt),* $(,)? }),* $(,)?]) => {
        $step.examples(vec![$({
            let example = $crate::__private::Example::default();
            $(let example = $crate::__set!(example, $key: $value);)*
            example
        }),*])
    };
    ($example:ident, old: $json:tt) => {
        $example.old($crate::__private::json!($json))
    };
    ($example:ident, new: $json:tt) => {
        $example.new($crate::__private::json!($json))
    };
    ($step:ident, parameters: $json:tt) => {
        $step.parameters($crate::__private::json!($json))
    };
    ($step:ident, type: $type:literal) => {
        $step.of_type($type)
    };
    ($step:ident, old_schema: $json:tt) => {
        $step.old_schema($crate::__private::json!($json))
    };
    ($step:ident, new_schema: $json:tt) => {
        $step.new_schema($crate::__private::json!($json))
    };
    ($domain:ident, nested: { $($pointer:literal: $inner:expr),* $(,)? }) => {
        $domain.nested(&[$(($pointer, $inner)),*])
    };
    ($domain:ident, layouts: {
        $($version:literal: {
            size: $size:expr,
            fields: [$({
                name: $name:expr,
                type: $type:expr,
                offset: $offset:expr
                $(, default: $default:expr)? $(,)?
            }),* $(,)?] $(,)?
        }),* $(,)?
    }) => {
        $domain$(.layout($version, $size, vec![$(
            $crate::__private::Field::new($name, $type, $offset)
                $(.with_default($crate::__private::json!($default)))?
        ),*]))*
    };
    ($target:ident, $key:ident: [$($items:tt)*]) => {
        $target.$key(&[$($items)*])
    };
    ($target:ident, $key:ident: ($value:expr)) => {
        $target.$key($value)
    };
    ($target:ident, $key:ident: $value:tt) => {
        $target.$key($value)
    };
}
