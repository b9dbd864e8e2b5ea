//! Compares the files that a row asks for with those in its cell.
//!
//! The server fetches a URL later, and drops the file if it cannot. So until each file that is asked
//! for has arrived, the cell keeps those that it has.

use crate::model::{
    Fetch, FieldId, File, FileObservations, FileSource, Memory, RecordId, Severity, Value,
};

/// One cell of one record.
pub struct FileCell<'a> {
    pub record: Option<&'a RecordId>,
    pub field: FieldId,
    pub now: &'a Value,
    pub memory: &'a Memory,
    /// A pass sends a URL that has failed only once it is overdue, or every pass would.
    pub is_unattended: bool,
}

/// What the cell should hold next.
pub struct NextFiles {
    pub value: Value,
    /// About the files that have not arrived.
    pub remarks: Vec<(Severity, String)>,
}

impl FileCell<'_> {
    /// `wanted`, with each file that the cell holds already in the place of its source.
    pub fn next(&self, wanted: &Value, news: &mut FileObservations) -> NextFiles {
        let (pairs, spare) = self.pair(wanted, news);
        let (mut files, mut remarks, mut is_waiting) = (Vec::new(), Vec::new(), false);
        for (wanted, held) in pairs {
            let fetch = self.fetch_of(wanted);
            let is_overdue =
                fetch.as_ref().and_then(|fetch| self.memory.fetches.get(fetch)).copied();
            let address = wanted.address();
            match (held, is_overdue) {
                (Some(held), None) => files.push(held),
                (Some(held), Some(_)) if held.has_arrived() => {
                    news.arrived.extend(fetch);
                    files.push(held);
                }
                (Some(held), Some(is_overdue)) => {
                    let severity = if is_overdue { Severity::Kept } else { Severity::Note };
                    remarks.push((severity, format!("{address} has not been fetched yet")));
                    files.push(held);
                    is_waiting = true;
                }
                (None, None) => files.push(wanted),
                (None, Some(is_overdue)) => {
                    let severity =
                        if self.is_unattended { Severity::Kept } else { Severity::Warning };
                    let is_sent_again = is_overdue || !self.is_unattended;
                    let next = if is_sent_again {
                        "it is sent again"
                    } else {
                        "it is tried again within an hour"
                    };
                    remarks.push((
                        severity,
                        format!("{address} could not be fetched, or its file was removed; {next}"),
                    ));
                    if is_sent_again {
                        files.push(wanted);
                    } else {
                        is_waiting = true;
                    }
                }
            }
        }
        if is_waiting {
            files.extend(spare);
        }
        NextFiles { value: Value::set(files.into_iter().cloned().map(Value::from)), remarks }
    }

    fn fetch_of(&self, file: &File) -> Option<Fetch> {
        let fingerprint = file.source.as_ref()?.fingerprint().to_owned();
        Some(Fetch { field: self.field, record: self.record?.clone(), fingerprint })
    }

    /// Each wanted file with the one in the cell that came from its source or, if no source is
    /// known, has its name. Then the files in the cell that none was paired with.
    fn pair<'f>(
        &'f self,
        wanted: &'f Value,
        news: &mut FileObservations,
    ) -> (Vec<(&'f File, Option<&'f File>)>, Vec<&'f File>) {
        let origin = |file: &File| self.memory.origins.get(file.id.as_ref()?).map(String::as_str);
        let mut spare: Vec<&File> = self.now.files().collect();
        let mut take = |test: &dyn Fn(&File) -> bool| {
            spare.iter().position(|file| test(file)).map(|at| spare.remove(at))
        };

        let mut pairs = Vec::new();
        for wanted in wanted.files() {
            let source = wanted.source.as_ref().map(FileSource::fingerprint);
            pairs.push((wanted, take(&|file| source.is_some() && origin(file) == source)));
        }
        for (wanted, held) in pairs.iter_mut().filter(|(_, held)| held.is_none()) {
            *held = take(&|file| origin(file).is_none() && file.resembles(wanted));
            news.recognised.extend(
                held.map(|file| {
                    (self.field, File { source: wanted.source.clone(), ..file.clone() })
                }),
            );
        }
        (pairs, spare)
    }
}
