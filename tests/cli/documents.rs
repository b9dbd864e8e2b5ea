//! Plans and runs in Markdown and in HTML. `tests/browser` opens the page.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::support::{DELETING, Env, stock_csv};

const HOSTILE: [&str; 7] = [
    "<script>alert(1)</script>",
    "[x](javascript:alert(1))",
    "a | b `c` **d** _e_ ~~f~~ $g$",
    "![i](https://example.com/i.png)",
    "</script><img src=x onerror=alert(1)>",
    "&lt; \\ <!--",
    "www.example.com",
];

fn hostile() -> Env {
    let env = Env::new();
    env.write(
        "items.csv",
        format!("SKU,Name\n{}", HOSTILE.map(|text| format!("{text},{text}\n")).concat()),
    );
    env
}

#[test]
fn a_plan_in_markdown_has_the_verdict_the_fields_and_each_change() {
    let env = Env::synced(
        "SKU,Stock,Notes\nA1,1,Steel conical burrs with 24 grind settings and a dial\nB2,2,\n",
    );
    env.configure("delete_missing: true");
    env.write("items.csv", "SKU,Stock,Notes\nA1,3,Steel conical burrs with 36 grind settings and a dial\nC3,4,ask @team about #12\nD4,many,\n");
    insta::assert_snapshot!(env.run("plan --format markdown").exits(0), @r"
    ## Plan [plan]

    Making a plan writes nothing. Applying it takes 6 API calls, about 1 s.

    To apply it: `rowplan apply [plan] --approve`

    ### items → Items \(appTestBase000001, [server]\)

    **Held: it needs a person's approval.** 1 to create, 1 to update, 1 to delete, 1 skipped.

    - the plan would delete 1 of 2 records \(50%\); \`max\_delete\_share\` is 10%

    | Field | Records changed |
    |---|--:|
    | Stock | 1 |
    | Notes | 1 |

    #### Delete 1

    | Record | Cells |
    |---|---|
    | [B2](https://airtable.com/appTestBase000001/tblRXFjJK8tzwIbNx/[record]) | <i>not in the source</i><br><b>Stock</b>: 2 |

    #### Update 1

    | Record | Cells |
    |---|---|
    | [A1](https://airtable.com/appTestBase000001/tblRXFjJK8tzwIbNx/[record]) | <b>Stock</b>: <del>1</del> → <ins>3</ins><br><b>Notes</b>: Steel conical burrs with <del>24</del><ins>36</ins> grind settings and a dial |

    #### Create 1

    | Record | Cells |
    |---|---|
    | C3 | <b>Stock</b>: 4<br><b>Notes</b>: ask \@&#8288;team about \#&#8288;12 |

    #### Left out

    - row 4 \(D4\): column \`Stock\` holds \`many\`, which is not a number

    #### Notes

    - a revert brings deleted records back under new ids, without their history
    --- stderr
    held: items: the plan would delete 1 of 2 records (50%); `max_delete_share` is 10%
    hint: if that is what you want, run `rowplan apply [plan] --approve`
    ");
}

#[test]
fn data_stays_text_in_markdown() {
    let markdown =
        hostile().run("plan --format markdown").lacks("<script").lacks("](javascript:").stdout;
    let mut text = String::new();
    for event in Parser::new_ext(&markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
        match event {
            Event::Text(piece) => text += &piece,
            Event::InlineHtml(tag) | Event::Html(tag) => {
                assert!(matches!(&*tag, "<b>" | "</b>"), "{tag}")
            }
            Event::Start(
                tag @ (Tag::Link { .. } | Tag::Image { .. } | Tag::Emphasis | Tag::Strikethrough),
            ) => panic!("{tag:?}"),
            _ => {}
        }
    }
    HOSTILE
        .iter()
        .for_each(|value| assert_eq!(text.matches(value).count(), 2, "{value} in {text}"));
}

#[test]
fn a_long_plan_is_cut_to_fit_a_comment_keeps_its_deletes_and_says_what_is_left_out() {
    let env = Env::synced(&stock_csv(0..20, 1));
    env.configure(DELETING);
    env.write("items.csv", stock_csv(10..9000, 2));
    let output = env
        .run("plan --format markdown")
        .exits(0)
        .says("A0009")
        .says("more left out")
        .says("lists all");
    assert!((55_000..=60_000).contains(&output.stdout.len()), "{}", output.stdout.len());
    let left_out: usize =
        output.stdout.split("… and ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert_eq!(output.stdout.matches("<b>Stock</b>").count() + left_out, 9000);
}

#[test]
fn the_page_is_whole_and_has_no_markup_from_data() {
    let env = hostile();
    for arguments in ["plan", "apply --yes", "show last", "revert last --yes"] {
        let page = env
            .run(&format!("{arguments} --format html"))
            .exits(0)
            .lacks("<img")
            .lacks("](javascript:")
            .stdout;
        assert!(page.starts_with("<!doctype html>") && page.ends_with("</html>\n"));
        assert_eq!([page.matches("<script").count(), page.matches("</script").count()], [2, 2]);
    }
}

#[test]
fn the_other_commands_take_these_formats_too() {
    let env = Env::synced("SKU\nA1\n");
    env.run("history --format markdown")
        .exits(0)
        .says("```text\n")
        .says("1 created")
        .lacks("\u{1b}");
    env.run("status --format html").exits(0).says("<pre>items: ok").lacks("\u{1b}");
}
