// A model's runs: what each replaced, and the time that it saved.

const RUNS_SHOWN = 5;

function replacedBy(run, model) {
  if (!run || ["failed", "blocked"].includes(run.action)) return "–";
  if (run.action === "verified") return "nothing";
  if (model.kind === "view") return "the view";
  if (run.action !== "refreshed") return "all rows";
  if (run.keys) return run.keys.columns.length ? counted(run.keys.count, "key") : "its totals";
  return run.partitions ? counted(run.partitions, "partition") : ["merge", "scd2"].includes(model.kind) ? "merged rows" : "some rows";
}

const savedBy = (run) => (run?.saved == null ? "–" : run.saved < 0 ? `${took(-run.saved)} slower` : took(run.saved));

function scopeOf(run, model) {
  const named = (run.partition_keys ?? []).map((key) => key.map((value) => value ?? "NULL").join("/"));
  const rest = named.length && run.partitions > named.length ? ` and ${number(run.partitions - named.length)} more` : "";
  const by = run.keys?.columns.length ? ` of ${run.keys.columns.join(", ")}` : "";
  return replacedBy(run, model) + by + (named.length ? `${run.keys ? ", in" : ":"} ${named.join(", ")}${rest}` : "");
}

function runLine(run, model) {
  const stopped = ["failed", "blocked"].includes(run.action);
  const against = `${run.saved < 0 ? `${savedBy(run)} than` : `Saved ${savedBy(run)} against`} a whole build of ${took(run.whole_seconds)}`;
  return html(
    "div",
    { class: "run" },
    html("div", {}, quiet(moment(run.at)), stopped ? badge(run.action) : html("b", {}, run.action), run.action !== "blocked" && `in ${took(run.seconds)}`),
    !stopped && html("p", { class: "scope" }, `Replaced ${scopeOf(run, model)}`),
    run.saved != null && html("p", { class: "saving" }, against),
    quiet(causeOf(run.error) ?? run.reasons.map(reasonText).join("; "), "p"),
  );
}

function historySection(details, model) {
  const runs = details.runs.toReversed();
  const shown = panel.unfolded.has("runs") ? runs : runs.slice(0, RUNS_SHOWN);
  const partial = runs.filter((run) => run.saved != null);
  const saved = partial.reduce((sum, run) => sum + run.saved, 0);
  const total = `Against whole builds, these ${partial.length} refreshes ${saved < 0 ? "lost" : "saved"} ${took(Math.abs(saved))}.`;
  return [
    html("h3", {}, "History"),
    runs.length || details.spans.length ? historyPlot(details) : quiet("Nothing is recorded.", "p"),
    partial.length > 1 && html("p", { class: "total" }, total),
    shown.map((run) => runLine(run, model)),
    unfolding("runs", runs.length - shown.length),
  ];
}
