//! A folder with a config, a sandbox that it points at, and the binary.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rowplan::sandbox::{Call, Effect, Fault, Operation, Options, Sandbox, Seed};
use serde_json::{Value as Json, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub const TOKEN: &str = "patTestTokenAbc12.0123456789abcdef0123456789abcdef";
pub const BASE: &str = "appTestBase000001";
pub const BINARY: &str = env!("CARGO_BIN_EXE_rowplan");

pub struct Env {
    pub sandbox: Sandbox,
    folder: TempDir,
    pub runtime: Runtime,
}

/// The table `Items`, and a second one.
pub fn base() -> Json {
    json!({ "id": BASE, "tables": [
        {
            "name": "Items",
            "fields": [
                { "name": "SKU", "type": "singleLineText" },
                { "name": "Name", "type": "singleLineText" },
                { "name": "Price", "type": "currency" },
                { "name": "Stock", "type": "number" },
                { "name": "Active", "type": "checkbox" },
                { "name": "Launched", "type": "date" },
                { "name": "Size", "type": "singleSelect", "options": { "choices": ["S", "M", "L, tall"] } },
                { "name": "Notes", "type": "multilineText" },
                { "name": "Serial", "type": "autoNumber" },
            ],
            "views": [{ "name": "On sale", "filter": "{Active}" }],
        },
        { "name": "Shops", "fields": [{ "name": "City", "type": "singleLineText" }, { "name": "Staff", "type": "number" }] },
    ]})
}

/// `SKU,Stock` with a row for each of `numbers`.
pub fn stock_csv(numbers: impl IntoIterator<Item = usize>, stock: usize) -> String {
    numbers.into_iter().fold("SKU,Stock\n".to_owned(), |csv, n| csv + &format!("A{n:04},{stock}\n"))
}

pub const DELETING: &str = "delete_missing: true\nguardrails: {max_delete_share: 100%}";

/// A JSON value as a CSV has it.
pub fn plain(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        other => other.as_str().map_or_else(|| other.to_string(), str::to_owned),
    }
}

/// A link field, whose `inverse` is a field of `table`.
pub fn link(name: &str, table: &str, inverse: &str, single: bool) -> Json {
    let inverse = Some(inverse).filter(|name| !name.is_empty());
    let options = json!({ "linkedTableId": table, "inverseLinkFieldId": inverse, "prefersSingleRecordLink": single });
    json!({ "name": name, "type": "multipleRecordLinks", "options": options })
}

pub fn field(name: &str, kind: &str) -> Json {
    json!({ "name": name, "type": kind })
}

/// `name` is as `kill` takes it, such as `TERM`.
pub fn signal(process: &std::process::Child, name: &str) {
    Command::new("sh").args(["-c", &format!("kill -{name} {}", process.id())]).status().unwrap();
}

/// Copies the files of `from`, and of the folders in it, into `to`.
pub fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap() {
        let entry = entry.unwrap();
        let copy = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &copy);
        } else {
            std::fs::copy(entry.path(), copy).unwrap();
        }
    }
}

impl Env {
    /// An empty `Items`, and a config that fills it from `items.csv` by `SKU`.
    pub fn new() -> Self {
        Self::with(base(), Options::default())
    }

    pub fn with(base: Json, options: Options) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let options = Options { token: Some(TOKEN.to_owned()), ..options };
        let sandbox =
            runtime.block_on(Sandbox::start(&Seed::from_json(base).unwrap(), options)).unwrap();
        let env = Self { sandbox, folder: tempfile::tempdir().unwrap(), runtime };
        env.configure("");
        env
    }

    /// A table `Items` of `SKU` and these fields.
    pub fn with_fields(fields: Json) -> Self {
        let mut all = vec![json!({ "name": "SKU", "type": "singleLineText" })];
        all.extend(fields.as_array().unwrap().iter().cloned());
        Self::with(
            json!({ "id": BASE, "tables": [{ "name": "Items", "fields": all }] }),
            Options::default(),
        )
    }

    /// A config of several syncs, each as its name, its table and its lines. Each reads `NAME.csv`
    /// unless it says otherwise.
    pub fn configure_all(&self, syncs: &[(&str, &str, &str)]) {
        let sync = |(name, table, lines): &(&str, &str, &str)| {
            let source = if lines.contains("source:") {
                String::new()
            } else {
                format!("source: {{file: {name}.csv}}\n")
            };
            format!(
                "  {name}:\n    {}\n",
                format!("{source}{lines}\n{}", self.destination(table, "")).replace('\n', "\n    ")
            )
        };
        self.write("sync.yaml", format!("syncs:\n{}", syncs.iter().map(sync).collect::<String>()));
    }

    /// After one apply of `csv`.
    pub fn synced(csv: &str) -> Self {
        let env = Self::new();
        env.apply(csv).exits(0);
        env
    }

    /// The usual sync with these lines added.
    pub fn configure(&self, settings: &str) {
        self.configure_with("", settings);
    }

    /// The usual sync, with more settings for Airtable (`, view: X`) and for the sync.
    pub fn configure_with(&self, airtable: &str, settings: &str) {
        let mut lines: Vec<&str> = settings.lines().collect();
        for usual in ["key: [SKU]", "source: {file: items.csv}"] {
            if !lines.iter().any(|line| line.split(':').next() == usual.split(':').next()) {
                lines.insert(0, usual);
            }
        }
        let destination = self.destination("Items", airtable);
        self.write(
            "sync.yaml",
            format!("syncs:\n  items:\n    {}\n    {destination}\n", lines.join("\n    ")),
        );
    }

    /// A `destination:` line that does not wait, unless `more` says otherwise.
    pub fn destination(&self, table: &str, more: &str) -> String {
        let url = format!("api_base_url: \"{}\"", self.sandbox.url());
        let usual = [
            &format!("base_id: {BASE}"),
            &url,
            "request_interval_ms: 0",
            "rate_limit_backoff_ms: 20",
            "settle_ms: 0",
        ];
        let kept =
            usual.iter().filter(|setting| !more.contains(setting.split(' ').next().unwrap()));
        format!(
            "destination: {{airtable: {{table: {table}, {}{more}}}}}",
            kept.copied().collect::<Vec<_>>().join(", ")
        )
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn replace(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old), "{name} has no {old}");
        self.write(name, self.read(name).replace(old, new));
    }

    /// `program` in the folder, with nothing of this machine's environment.
    pub fn command_of(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.env_clear().env("HOME", self.folder.path()).env("AIRTABLE_TOKEN", TOKEN);
        command.env("SOCRATA_KEY_ID", "a-key-id").env("SOCRATA_KEY_SECRET", TOKEN);
        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.command_of(BINARY);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap().into()
    }

    pub fn plan(&self, csv: &str) -> Output {
        self.write("items.csv", csv);
        self.run("plan")
    }

    pub fn apply(&self, csv: &str) -> Output {
        self.write("items.csv", csv);
        self.run("apply --yes")
    }

    pub fn plan_id(&self, csv: &str) -> String {
        self.write("items.csv", csv);
        self.run("plan --format json").json()["id"].as_str().unwrap().to_owned()
    }

    pub fn last_run(&self) -> String {
        self.run("history --format json").json()[0]["id"].as_str().unwrap().to_owned()
    }

    /// Oldest first.
    pub fn records(&self, table: &str) -> Vec<Json> {
        let tables = self.sandbox.tables().unwrap();
        let table =
            tables.as_array().unwrap().iter().find(|candidate| candidate["name"] == table).unwrap();
        table["records"].as_array().unwrap().clone()
    }

    /// These fields of each record, sorted, as `a|b+c; d|e`. A link is its record's name, and a file `name=bytes`.
    pub fn table(&self, table: &str, fields: &str) -> String {
        let tables = self.sandbox.tables().unwrap();
        let mut names = std::collections::HashMap::new();
        for table in tables.as_array().unwrap() {
            let name = |record: &Json| {
                (
                    record["id"].to_string(),
                    plain(&record["fields"][table["fields"][0].as_str().unwrap()]),
                )
            };
            names.extend(table["records"].as_array().unwrap().iter().map(name));
        }
        let member = |item: &Json| match (names.get(&item.to_string()), item["url"].as_str()) {
            (Some(name), _) => name.clone(),
            (None, Some(url)) => format!(
                "{}={}",
                plain(&item["filename"]),
                String::from_utf8(self.sandbox.file(url).unwrap()).unwrap()
            ),
            _ => plain(item.get("email").unwrap_or(item)),
        };
        let cell = |cell: &Json| {
            let mut members: Vec<String> = cell
                .as_array()
                .map_or_else(|| vec![member(cell)], |items| items.iter().map(member).collect());
            members.sort();
            members.join("+")
        };
        let row = |record: &Json| {
            fields
                .split(',')
                .map(|field| cell(&record["fields"][field]))
                .collect::<Vec<_>>()
                .join("|")
        };
        let mut rows: Vec<String> = self.records(table).iter().map(row).collect();
        rows.sort();
        rows.join("; ")
    }

    pub fn items(&self, fields: &str) -> String {
        self.table("Items", fields)
    }

    /// The record, in any table, whose first field holds `name`.
    pub fn id_of(&self, name: &str) -> String {
        let tables = self.sandbox.tables().unwrap();
        let find = |table: &Json| {
            let is_named =
                |record: &&Json| record["fields"][table["fields"][0].as_str().unwrap()] == name;
            table["records"]
                .as_array()
                .unwrap()
                .iter()
                .find(is_named)
                .map(|record| plain(&record["id"]))
        };
        tables.as_array().unwrap().iter().find_map(find).unwrap()
    }

    /// A colleague adds a record. Returns its id.
    pub fn add_to(&self, table: &str, fields: Json) -> String {
        let record =
            self.sandbox.act("POST", &format!("/v0/{BASE}/{table}"), json!({ "fields": fields }));
        record.unwrap()["id"].as_str().unwrap().to_owned()
    }

    pub fn add(&self, fields: Json) -> String {
        self.add_to("Items", fields)
    }

    /// A colleague edits a record.
    pub fn edit(&self, sku: &str, fields: Json) {
        self.sandbox.act("PATCH", &self.url_of(sku), json!({ "fields": fields })).unwrap();
    }

    /// A colleague deletes a record.
    pub fn remove(&self, sku: &str) {
        self.sandbox.act("DELETE", &self.url_of(sku), Json::Null).unwrap();
    }

    /// The path of a record. Airtable finds it through any table.
    pub fn url_of(&self, name: &str) -> String {
        format!(
            "/v0/{BASE}/{}/{}",
            plain(&self.sandbox.tables().unwrap()[0]["name"]),
            self.id_of(name)
        )
    }

    pub fn fail(&self, on: Operation, skip: usize, times: usize, effect: Effect) {
        self.sandbox.inject(Fault { on, skip, times, effect });
    }

    pub fn calls(&self, operation: Operation) -> Vec<Call> {
        self.sandbox.calls().into_iter().filter(|call| call.operation == operation).collect()
    }

    pub fn writes(&self) -> usize {
        self.sandbox.calls().iter().filter(|call| call.operation.writes()).count()
    }

    pub fn wait_for(&self, condition: impl Fn() -> bool) {
        let start = std::time::Instant::now();
        while !condition() {
            assert!(start.elapsed().as_secs() < 60, "it never happened");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    /// Runs the command, and checks that it sends no write.
    pub fn run_dry(&self, arguments: &str) -> Output {
        let before = self.writes();
        let output = self.run(arguments);
        assert_eq!(self.writes(), before, "it wrote:\n{output}");
        output
    }

    #[track_caller]
    pub fn assert_converged(&self) {
        self.run_dry("plan --detailed-exitcode").exits(0);
    }
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{self}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in:\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "`{text}` is in:\n{self}"
        );
        self
    }

    /// Exits with 1 and one error, on stderr, that holds `text`.
    #[track_caller]
    pub fn fails(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in the errors of:\n{self}");
        assert_eq!(self.stderr.matches("error:").count(), 1, "\n{self}");
        self.exits(1)
    }

    #[track_caller]
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON:\n{self}"))
    }
}

/// With what differs from run to run masked, for snapshots.
impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let masks = [
            (r"\br[0-9a-f]{9}\b", "[run]"),
            (r"\b[0-9a-f]{10}\b", "[plan]"),
            (r"\brec[0-9A-Za-z]{14}\b", "[record]"),
            (r"http\\?://127\.0\.0\.1:\d+", "[server]"),
            (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC", "[time]"),
        ];
        let mut text = self.stdout.clone();
        if !self.stderr.is_empty() {
            text += &format!("--- stderr\n{}", self.stderr);
        }
        for (pattern, mask) in masks {
            text = regex::Regex::new(pattern).unwrap().replace_all(&text, mask).into_owned();
        }
        f.write_str(&text)
    }
}
