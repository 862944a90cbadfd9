//! The subcommands. Each returns its exit status.

mod bench;
mod cluster;
mod cron;
mod cron_check;
mod crontabs;
mod demo;
mod doctor;
mod elect;
mod events;
mod inspect;
mod manual;
mod operate;
mod proxy;
mod queue;
mod serve;
mod store;
mod supervised;

use crate::args::{Cli, Command, Cron, StoreCommand};
use crate::failure::Result;
use crate::log;
use crate::settings::Settings;

pub async fn dispatch(Cli { global, command }: Cli) -> Result<u8> {
    log::set_quiet(global.quiet);
    let json = global.json;
    let settings = || Settings::resolve(&global);
    match command {
        Command::Demo => demo::demo(&global).await,
        Command::Lock(lock) => supervised::lock(&settings()?, lock).await,
        Command::Run(run) => supervised::run(&settings()?, run).await,
        Command::Elect(elect) => elect::elect(&settings()?, elect).await,
        Command::Owner { name } => inspect::owner(&settings()?, &name).await,
        #[cfg(feature = "etcd")]
        Command::Comparison { name, token } => {
            inspect::comparison(&settings()?, &name, token).await
        }
        Command::Check { name, token } => inspect::check(&settings()?, &name, token).await,
        Command::Leases => inspect::leases(&settings()?).await,
        Command::Handover { name, to } => operate::handover(&settings()?, &name, to).await,
        Command::Release { name } => operate::release(&settings()?, &name).await,
        Command::Serve(serve) => serve::serve(&settings()?, serve).await,
        Command::Status => cluster::status(&settings()?).await,
        Command::Node(command) => cluster::node(&settings()?, command).await,
        Command::Service(command) => cluster::service(&settings()?, command).await,
        Command::Cron(Cron::Check(check)) => cron_check::check(check, json),
        Command::Cron(Cron::Operate(command)) => cron::operate(&settings()?, command).await,
        Command::Queue(queue) => queue::queue(queue, json, settings).await,
        Command::Events { count, follow } => events::events(&settings()?, count, follow).await,
        Command::Proxy(proxy) => proxy::proxy(proxy).await,
        Command::Bench { time } => bench::bench(&settings()?, time).await,
        Command::Doctor(ttl) => doctor::doctor(&settings()?, ttl.config).await,
        Command::Store(StoreCommand::Restored { longest }) => {
            store::restored(&settings()?, longest).await
        }
        Command::Store(StoreCommand::Schema { role, mysql }) => store::schema(role.as_ref(), mysql),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { folder } => manual::man(&folder),
    }
}
