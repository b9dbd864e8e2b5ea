//! The `rowplan` command: a thin layer over the library's public API.

mod cli;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::main().await.into()
}
