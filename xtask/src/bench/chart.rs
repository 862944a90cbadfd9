//! The chart: for each ratio that has a target, Tenure's speed as a multiple of its peer's.

use super::report::{Figure, Goal};

const WIDTH: f64 = 900.0;
const TOP: f64 = 84.0;
const LINE: f64 = 32.0;
/// The bars' axis is logarithmic, and runs over these powers of two.
const POWERS: [i32; 2] = [-3, 5];
const AXIS: [f64; 2] = [460.0, 800.0];

/// It has a background of its own, since a page's theme need not be the system's.
const STYLE: &str = "text{font:12px system-ui,sans-serif;fill:#1f2328}.page{fill:#fff}\
    .dim{fill:#59636e;font-size:11px}.title{font-size:15px;font-weight:600}.grid{stroke:#d8dee4}\
    .level{stroke:#59636e}.goal{stroke:#1f2328;stroke-width:2.5}.holds{fill:#4493f8}.short{fill:#e8862d}\
    @media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}.dim{fill:#9198a1}\
    .grid{stroke:#30363d}.level{stroke:#9198a1}.goal{stroke:#e6edf3}.holds{fill:#1f6feb}.short{fill:#c76a15}}";

struct Bar<'a> {
    figure: &'a Figure,
    /// Above 1, Tenure is ahead, whether the measure is a rate or a time.
    lead: f64,
    wanted: f64,
}

pub fn draw(figures: &[Figure]) -> String {
    let bars: Vec<_> = figures.iter().filter_map(Bar::of).collect();
    let bottom = TOP + LINE * bars.len() as f64;
    let height = bottom + 12.0;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img">
<title>Tenure beside its peers</title>
<style>{STYLE}</style>
<rect class="page" width="{WIDTH}" height="{height}" rx="6"/>
<text class="title" x="16" y="28">Tenure's speed, as a multiple of its peer's</text>
<rect class="holds" x="16" y="40" width="14" height="10"/><text x="36" y="49">meets its target</text>
<rect class="short" x="150" y="40" width="14" height="10"/><text x="170" y="49">falls short</text>
<path class="goal" d="M258 37v16"/><text x="267" y="49">target</text>
"#
    );
    for power in POWERS[0]..=POWERS[1] {
        let (x, top) = (position(2f64.powi(power)), TOP - 6.0);
        let class = if power == 0 { "level" } else { "grid" };
        let label = format!("{}{}", if power < 0 { "1/" } else { "" }, 1 << power.abs());
        svg += &format!(
            r#"<path class="{class}" d="M{x:.1} {top}V{bottom}"/><text class="dim" x="{x:.1}" y="{}" text-anchor="middle">{label}</text>
"#,
            top - 6.0
        );
    }
    svg.extend(bars.iter().enumerate().map(|(line, bar)| bar.draw(TOP + LINE * line as f64)));
    svg + "</svg>\n"
}

impl<'a> Bar<'a> {
    fn of(figure: &'a Figure) -> Option<Self> {
        Some(match (figure.goal?, figure.ratio?) {
            (Goal::AtLeast(least), ratio) => Self { figure, lead: ratio, wanted: least },
            (Goal::AtMost(most), ratio) => Self { figure, lead: 1.0 / ratio, wanted: 1.0 / most },
        })
    }

    fn draw(&self, top: f64) -> String {
        let holds = self.figure.target.as_ref().is_some_and(|(_, holds)| *holds);
        let (class, verdict) = if holds { ("holds", "") } else { ("short", " short") };
        let peer = self.figure.beside.as_deref().and_then(|it| it.split(": ").next());
        let (what, peer) = (escape(&self.figure.what), escape(peer.unwrap_or_default()));
        let (level, end, goal) = (position(1.0), position(self.lead), position(self.wanted));
        let (left, width, lead) = (level.min(end), (end - level).abs().max(1.0), self.lead);
        format!(
            r#"<g transform="translate(0 {top})"><text x="16" y="12">{what}</text><text class="dim" x="16" y="25">beside: {peer}</text><rect class="{class}" x="{left:.1}" y="8" width="{width:.1}" height="14"/><path class="goal" d="M{goal:.1} 4v22"/><text x="{}" y="19">{lead:.2}{verdict}</text></g>
"#,
            AXIS[1] + 14.0
        )
    }
}

/// A bar that would leave the axis ends with it.
fn position(lead: f64) -> f64 {
    let [least, most] = POWERS.map(f64::from);
    AXIS[0] + (AXIS[1] - AXIS[0]) * (lead.log2().clamp(least, most) - least) / (most - least)
}

fn escape(markdown: &str) -> String {
    markdown.replace('`', "").replace('&', "&amp;").replace('<', "&lt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shorter_time_and_a_higher_rate_both_lead() {
        let figure = |ratio| Figure { ratio: Some(ratio), ..Figure::new("a < b", "") };
        let figures = [figure(0.25).within_times(1.0), figure(4.0).at_least(8.0), figure(9.0)];
        let svg = draw(&figures);
        assert!(svg.contains(">4.00<") && svg.contains(">4.00 short<"), "{svg}");
        assert_eq!(svg.matches("a &lt; b").count(), 2);
    }
}
