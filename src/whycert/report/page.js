"use strict";
// Only one page of rows is laid out at a time, so that a long report stays quick.
for (const section of document.querySelectorAll("section")) {
  const table = section.querySelector(".rows");
  const rows = [...table.tBodies[0].rows];
  const size = Number(table.dataset.page);
  const search = section.querySelector("input");
  const status = section.querySelector("[role=status]");
  const [previous, next] = section.querySelectorAll("button");
  let texts = null;
  let matching = rows;
  let shown = rows.slice(0, size);
  let page = 0;

  // Folded witnesses name other labels and values, so a search leaves them out.
  const textOf = (row) =>
    [...row.querySelectorAll(":scope > td:not(:last-child), td:last-child > :not(details)")]
      .map((part) => (part.tagName === "UL" ? [...part.children] : [part]))
      .flat()
      .map((part) => part.textContent)
      .join(" ")
      .toLowerCase();

  const show = (start, end) => {
    for (const row of shown) row.hidden = true;
    shown = matching.slice(start, end);
    for (const row of shown) row.hidden = false;
    previous.disabled = start === 0;
    next.disabled = end >= matching.length;
    const count = (number) => number.toLocaleString("en");
    const total = `${count(matching.length)}${matching === rows ? "" : ` that match “${search.value}”`}`;
    status.textContent = shown.length
      ? `Showing ${count(start + 1)} to ${count(start + shown.length)} of ${total}.`
      : "No row matches.";
  };
  const showPage = () => show(page * size, (page + 1) * size);

  search.addEventListener("input", () => {
    texts ??= rows.map(textOf);
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const fits = (_, at) => words.every((word) => texts[at].includes(word));
    matching = words.length ? rows.filter(fits) : rows;
    page = 0;
    showPage();
  });
  for (const button of [previous, next]) {
    button.addEventListener("click", () => {
      page += Number(button.value);
      showPage();
    });
  }
  let folded = [];
  addEventListener("beforeprint", () => {
    show(0, matching.length);
    folded = shown.flatMap((row) => [...row.querySelectorAll("details:not([open])")]);
    for (const part of folded) Object.assign(part, { open: true, className: "brief" });
  });
  addEventListener("afterprint", () => {
    for (const part of folded) Object.assign(part, { open: false, className: "" });
    showPage();
  });
  showPage();
}
