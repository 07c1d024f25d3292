//! Flags that several subcommands share.

use std::num::NonZero;

use clap::Args;
use upcaster::{DomainVersion, MigratorBuilder, Request, Result};

#[derive(Args)]
pub struct Scope {
    /// The stores, by name [default: all]
    #[arg(value_name = "STORE")]
    stores: Vec<String>,

    /// The version of a store that has no stamp yet
    #[arg(long, value_name = "[DOMAIN=]VERSION")]
    from: Vec<DomainVersion>,

    /// The version to reach [default: the latest that the plugins know]
    #[arg(long, value_name = "[DOMAIN=]VERSION")]
    to: Vec<DomainVersion>,
}

impl From<Scope> for Request {
    fn from(Scope { stores, from, to }: Scope) -> Self {
        Self {
            stores,
            from,
            to,
            downgrade: false,
        }
    }
}

#[derive(Args)]
pub struct Running {
    /// How many threads run steps [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,

    #[command(flatten)]
    parameters: Parameters,

    /// Give every record a new instance: slower, with the same results
    #[arg(long)]
    fresh_instances: bool,
}

impl Running {
    pub fn apply(&self, builder: MigratorBuilder) -> Result<MigratorBuilder> {
        let builder = (self.jobs.into_iter()).fold(builder, MigratorBuilder::jobs);
        self.parameters
            .apply(builder.fresh_instances(self.fresh_instances))
    }
}

#[derive(Args)]
pub struct Parameters {
    /// A parameter for the plugins: NAME=TEXT, or NAME:=JSON
    #[arg(long, value_name = "NAME=TEXT")]
    param: Vec<String>,
}

impl Parameters {
    pub fn apply(&self, builder: MigratorBuilder) -> Result<MigratorBuilder> {
        (self.param.iter()).try_fold(builder, |builder, text| builder.parameter_assignment(text))
    }
}
