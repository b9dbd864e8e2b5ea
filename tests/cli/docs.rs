//! The configs and the commands of the docs, run against the sandbox.
//!
//! Those of `docs/sources.md` are run by the tests of each source, through `api::documented`.

use rowplan::sandbox::Options;
use serde_json::{Value as Json, json};

use crate::support::{BINARY, Env, Output, field};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<String> {
    let docs =
        std::fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([format!("{ROOT}/README.md").into()]);
    paths.map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    page.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// The base and the dataset that the docs name, and files that fit them.
fn documented() -> Env {
    let fields = json!([
        field("SKU", "singleLineText"),
        field("Name", "singleLineText"),
        field("Price", "currency"),
        field("Launched", "date")
    ]);
    let table = json!({ "id": "tblXXXXXXXXXXXXXX", "name": "Items", "fields": fields, "views": [{ "name": "Supplied" }] });
    let site: Json =
        serde_json::from_str(&blocks(include_str!("../../docs/sandbox.md"), "json")[1]).unwrap();
    let base =
        json!({ "id": "appXXXXXXXXXXXXXX", "tables": [table], "datasets": site["datasets"] });
    let env = Env::with(json!({}), Options::default());
    env.write("base.json", base.to_string());
    env.write(
        "items.csv",
        "sku,launch,brand,model,Net price,stock,active\nA1,03/04/2026,Acme,k2,10,1,yes\n",
    );
    env.write(
        "permits.csv",
        "permit_no,valuation,latitude,longitude\nP1,5,47.6,-122.3\nP2,6,47.7,-122.4\n",
    );
    env.write(".env", "SMTP_URL=smtp://127.0.0.1:1\nSLACK_WEBHOOK=http://127.0.0.1:1/hook\n");
    std::fs::remove_file(env.path("sync.yaml")).unwrap();
    env
}

/// Every config of the docs, made whole where it is only some settings of a sync.
fn configs() -> Vec<String> {
    let whole = |block: String| {
        let source = if block.starts_with("source:") { "" } else { "source: {file: items.csv}\n" };
        let rest =
            "key: [SKU]\ndestination: {airtable: {base_id: appXXXXXXXXXXXXXX, table: Items}}";
        let is_part = ["source:", "where:"].iter().any(|start| block.starts_with(start));
        let sync = format!("{source}{block}{rest}").replace('\n', "\n    ");
        if is_part {
            Some(format!("syncs:\n  items:\n    {sync}\n"))
        } else {
            block.contains("syncs:\n").then_some(block)
        }
    };
    pages().iter().flat_map(|page| blocks(page, "yaml")).filter_map(whole).collect()
}

#[test]
fn every_config_that_reads_a_file_applies_and_converges() {
    let configs: Vec<String> =
        configs().into_iter().filter(|config| config.contains("{file: ")).collect();
    assert!(configs.len() >= 6);
    for config in configs {
        let env = documented();
        env.write("sync.yaml", format!("sandbox: base.json\n{config}"));
        env.run("apply --yes").exits(0).lacks("0 created");
        env.run("plan --detailed-exitcode").exits(0);
    }
}

#[test]
fn the_json_schema_takes_every_config_and_refuses_mistakes() {
    let schema = jsonschema::validator_for(&Env::new().run("schema").exits(0).json()).unwrap();
    let errors = |config: &str| {
        schema
            .iter_errors(&serde_yaml::from_str(config).unwrap())
            .map(|word| word.to_string())
            .collect::<Vec<_>>()
    };
    let examples =
        [include_str!("../../sync.example.yaml"), include_str!("../../fixtures/permits.yaml")];
    for config in configs().iter().map(String::as_str).chain(examples) {
        assert_eq!(errors(config), [""; 0], "{config}");
    }
    for (right, wrong) in [
        ("delete_missing:", "delete_mising:"),
        ("view:", "veiw:"),
        ("missing: true", "missing: maybe"),
        ("key:", "mode: merge\n    key:"),
    ] {
        assert_eq!(errors(&examples[0].replace(right, wrong)).len(), 1, "{wrong}");
    }
}

#[test]
fn the_commands_of_each_shell_block_work_in_their_order() {
    let scripts: Vec<String> = pages()
        .iter()
        .flat_map(|page| blocks(page, "sh"))
        .filter(|block| block.contains("rowplan "))
        .collect();
    assert!(scripts.len() >= 3);
    for script in scripts {
        let env = documented();
        // The sandbox stands in for the real base, and `--yes` for the person who is asked.
        let rowplan = format!(
            "rowplan() {{ case $1 in init) set -- \"$@\" --sandbox base.json;; apply|revert) set -- \"$@\" --yes;; esac; '{BINARY}' \"$@\"; }}"
        );
        let start = if script.contains("rowplan init") { "" } else { "rowplan init --demo" };
        let lines: Vec<&str> = script.lines().filter(|line| !line.starts_with("cargo ")).collect();
        let script = format!("{rowplan}\n{start}\n{}", lines.join("\n").replace(" --yes", ""));
        Output::from(
            env.command_of("sh")
                .env("PATH", "/usr/bin:/bin")
                .args(["-ec", &script])
                .output()
                .unwrap(),
        )
        .exits(0);
    }
}

#[test]
fn every_command_has_examples_and_they_and_those_in_the_text_are_well_formed() {
    let env = Env::new();
    let help = env.run("--help").stdout;
    let commands =
        help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<&str> = commands
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    let mut lines: Vec<String> = pages()
        .iter()
        .flat_map(|page| page.split('`'))
        .filter(|line| line.starts_with("rowplan ") && !line.contains('\n'))
        .map(str::to_owned)
        .collect();
    let (man, completions) = (env.run("man").stdout, env.run("completions bash").stdout);
    for command in commands {
        let help = env
            .run(&format!("{command} --help"))
            .says(&format!("Examples:\n  rowplan {command}"))
            .stdout;
        lines.extend(
            help.split("Examples:\n").nth(1).unwrap().lines().map(|line| line.trim().to_owned()),
        );
        assert!(
            man.contains(&format!(".SS {command}\n"))
                && completions.contains(&format!("rowplan,{command})")),
            "{command}"
        );
    }
    for line in lines {
        env.run(&format!("{} --help", line["rowplan".len()..].split(" >").next().unwrap()))
            .exits(0);
    }
}

#[test]
fn every_link_between_the_pages_leads_to_a_heading() {
    let (link, pages) = (
        regex::Regex::new(r"\]\((?:docs/)?([a-z]+\.(?:md|png))?(?:#([a-z-]+))?\)").unwrap(),
        pages(),
    );
    for (page, found) in
        pages.iter().flat_map(|page| link.captures_iter(page).map(move |found| (page, found)))
    {
        let target = found.get(1).map_or(page.clone().into_bytes(), |file| {
            std::fs::read(format!("{ROOT}/docs/{}", file.as_str())).unwrap()
        });
        let slug = |line: &str| {
            line.trim_start_matches(['#', ' '])
                .to_lowercase()
                .replace(['`', '.', ',', '\''], "")
                .replace(' ', "-")
        };
        let has = |anchor: &str| {
            String::from_utf8_lossy(&target)
                .lines()
                .any(|line| line.starts_with('#') && slug(line) == anchor)
        };
        assert!(found.get(2).is_none_or(|anchor| has(anchor.as_str())), "{}", &found[0]);
    }
}
