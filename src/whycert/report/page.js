"use strict";
// The address after "#" holds all that is shown: filters, order, page and open row. So Back, a
// reload and a copied link all restore it. A later section's keys end in its number.
const FACETS = ["label", "status", "factors"];
const FILTERS = ["find", ...FACETS];
const CHIPS_SHOWN = { label: 40, status: 40, factors: 10 };
const FACTORS_SHOWN = 6; // in a row of the table
const collator = new Intl.Collator("en", { numeric: true });
const count = (number) => number.toLocaleString("en");
const sheet = document.getElementById("sheet");

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Gives a row's details and letter. Those in a compressed block follow later, with a refresh.
function readerOf(section) {
  const plain = section.querySelectorAll(":scope > noscript");
  const blocks = section.querySelectorAll(":scope > .block");
  const size = Number(section.dataset.block);
  const unpacked = new Map();
  let waiting = 0;
  return (at) => {
    if (plain[at]) return [plain[at].textContent, JSON.parse(plain[at].nextSibling.textContent)];
    const block = blocks[Math.floor((at - plain.length) / size)];
    if (!unpacked.has(block)) {
      unpacked.set(block, null);
      section.ariaBusy = ++waiting > 0;
      const bytes = Uint8Array.from(atob(block.textContent), (char) => char.charCodeAt(0));
      const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
      new Response(stream).json().then((rows) => {
        unpacked.set(block, rows);
        section.ariaBusy = --waiting > 0;
        if (!waiting) refresh();
      });
    }
    return unpacked.get(block)?.[(at - plain.length) % size] ?? ["<p>Loading…</p>", ""];
  };
}

function rowsOf(section) {
  const { texts, statuses, rows } = JSON.parse(section.querySelector(".cells").textContent);
  const read = readerOf(section);
  const repeats = new Map(); // A file of results can hold a row twice.
  return rows.map(([number, id, label, score, detail, factors, remarks, own, caveats], at) => {
    repeats.set(number, (repeats.get(number) ?? 0) + 1);
    return {
      key: repeats.get(number) > 1 ? `${number}.${repeats.get(number)}` : String(number),
      number, id, score, remarks,
      detail: texts[detail],
      label: texts[label] ? [texts[label]] : [],
      factors: factors.map((text) => texts[text]),
      status: own.map((status) => statuses[status][0]),
      tones: own.map((status) => statuses[status][1]),
      caveats: caveats.map((text) => texts[text]),
      stored: () => read(at),
    };
  });
}

// Whole values only. An ID comes before a chip of the same name, and exact case before any other.
function found(rows, text) {
  const fields = [
    (row) => [row.id, `row ${row.number}`],
    ...FACETS.map((facet) => (row) => row[facet]),
  ];
  // Among IDs, a bare number is no row's number: a mistyped ID must not find someone else.
  if (!rows.some((row) => row.id)) fields.unshift((row) => [String(row.number)]);
  for (const fold of [(own) => own.trim(), (own) => own.trim().toLowerCase()]) {
    const wanted = fold(text);
    for (const field of fields) {
      const matches = rows.filter((row) => field(row).some((own) => fold(own) === wanted));
      if (matches.length) return matches;
    }
  }
  return [];
}

function sorted(rows, order) {
  const [sign, key] = order.startsWith("-") ? [-1, order.slice(1)] : [1, order];
  if (key === "row") return [...rows].sort((a, b) => sign * (a.number - b.number));
  if (key === "score") return [...rows].sort((a, b) => sign * (a.score - b.score));
  if (!["id", "detail", ...FACETS].includes(key)) return rows;
  const texts = new Map(rows.map((row) => [row, String(row[key])]));
  return [...rows].sort((a, b) => sign * collator.compare(texts.get(a), texts.get(b)));
}

// whycert escaped this HTML when it wrote the page.
const detailsOf = (row) => make("div", { innerHTML: row.stored()[0] }).firstChild;

// A letter comes from the user's template. A shadow root keeps its styles apart from the page's.
function letterOf(row) {
  const [, letter] = row.stored();
  if (!letter) return null;
  const host = make("div", { className: "letter" });
  host.attachShadow({ mode: "open" }).append(
    document.getElementById("letter-style").content.cloneNode(true),
    make("article", { innerHTML: letter }),
  );
  return host;
}

class Table {
  constructor(section, at) {
    this.section = section;
    this.ending = at ? String(at + 1) : "";
    this.all = rowsOf(section);
    this.size = Number(section.dataset.page);
    this.search = section.querySelector("input");
    this.headings = [...section.querySelectorAll(".rows th")];
    this.expanded = new Set(); // the facets that show all their chips
    const greatest = this.all.reduce((most, row) => Math.max(most, Math.abs(row.score)), 0);
    const decimals = greatest ? Math.min(12, Math.max(0, 3 - Math.ceil(Math.log10(greatest)))) : 2;
    this.scores = new Intl.NumberFormat("en", {
      minimumFractionDigits: decimals, maximumFractionDigits: decimals,
    });

    // One search is one step of the history, however many keys it takes.
    this.search.addEventListener("input", () =>
      this.go({ find: this.search.value, page: "", row: "" }, Boolean(this.state.find)));
    section.querySelector(".clear").onclick = () =>
      this.go(Object.fromEntries([...FILTERS, "page", "row"].map((key) => [key, ""])));
    section.querySelector(".all").onclick = () =>
      this.go({ details: this.state.details ? "" : "all", row: "" });
    for (const heading of this.headings) {
      const key = heading.className;
      heading.firstChild.onclick = () =>
        this.go({ sort: this.state.sort === key ? `-${key}` : key, page: "", row: "" });
    }
    for (const button of section.querySelectorAll("[data-step]")) {
      button.onclick = () => {
        this.go({ page: this.page + 1 + Number(button.dataset.step), row: "" });
        section.querySelector(".tools").scrollIntoView({ block: "nearest" });
      };
    }
  }

  go(changes, inPlace = false) {
    const address = new URLSearchParams(location.hash.slice(1));
    // Only one row of the page is open, so that it is clear whose letter prints.
    for (const table of tables) address.delete(`row${table.ending}`);
    for (const [key, value] of Object.entries(changes)) {
      if (value) address.set(key + this.ending, value);
      else address.delete(key + this.ending);
    }
    history[inPlace ? "replaceState" : "pushState"](null, "", `#${address}`);
    refresh();
  }

  read(address) {
    const keys = [...FILTERS, "sort", "page", "row", "details"];
    const state = Object.fromEntries(keys.map((key) => [key, address.get(key + this.ending) ?? ""]));
    const searched = state.find.trim() ? found(this.all, state.find) : this.all;
    const passing = (facets) => searched.filter((row) =>
      facets.every((facet) => !state[facet] || row[facet].includes(state[facet])));
    this.state = state;
    this.rows = sorted(passing(FACETS), state.sort);
    this.isFiltered = FILTERS.some((key) => state[key].trim());
    this.open = this.rows.find((row) => row.key === state.row)
      ?? (this.rows.length === 1 ? this.rows[0] : undefined);
    const asked = this.open ? this.rows.indexOf(this.open) / this.size : (state.page - 1 || 0);
    this.page = Math.max(0, Math.min(Math.floor(asked), Math.ceil(this.rows.length / this.size) - 1));

    if (this.search.value !== state.find) this.search.value = state.find;
    this.section.querySelector(".facets").replaceChildren(
      ...FACETS.flatMap((facet) => this.chips(facet, passing(FACETS.filter((own) => own !== facet)))));
    this.section.querySelector(".clear").disabled = !this.isFiltered;
    this.section.querySelector(".all").ariaPressed = Boolean(state.details);
    for (const heading of this.headings) {
      const order = { [heading.className]: "ascending", [`-${heading.className}`]: "descending" };
      heading.ariaSort = Object.hasOwn(order, state.sort) ? order[state.sort] : null;
    }
    if (state.details) for (const row of this.rows) row.stored(); // Printing cannot wait for them.
    this.showPage();
  }

  // Each chip counts the rows that choosing it would leave.
  chips(facet, rows) {
    const heading = this.headings.find((own) => own.className === facet);
    const chosen = this.state[facet];
    const counts = new Map(chosen ? [[chosen, 0]] : []);
    for (const row of rows) {
      for (const name of new Set(row[facet])) counts.set(name, (counts.get(name) ?? 0) + 1);
    }
    if (!heading || !counts.size) return [];
    const most = this.expanded.has(facet) ? Infinity : CHIPS_SHOWN[facet];
    const chips = [...counts].sort((a, b) => b[1] - a[1])
      .filter(([name], at) => at < most || name === chosen)
      .map(([name, number]) => make("button", {
        type: "button", className: "chip", ariaPressed: name === chosen, value: name,
        onclick: () => {
          this.go({ [facet]: name === chosen ? "" : name, page: "", row: "" });
          [...this.section.querySelectorAll(`[data-facet=${facet}] .chip`)]
            .find((chip) => chip.value === name)?.focus({ preventScroll: true });
        },
      }, make("bdi", {}, name), " ", make("b", {}, count(number))));
    if (chips.length < counts.size) {
      const onclick = () => { this.expanded.add(facet); refresh(); };
      const text = `${count(counts.size - chips.length)} more`;
      chips.push(make("button", { type: "button", className: "more", onclick }, text));
    }
    const group = make("div", { role: "group", ariaLabel: heading.textContent }, ...chips);
    group.dataset.facet = facet;
    return [make("span", {}, heading.textContent), group];
  }

  showPage() {
    this.show(this.page * this.size, (this.page + 1) * this.size);
  }

  show(start, end) {
    const shown = this.rows.slice(start, end);
    this.section.querySelector("tbody").replaceChildren(...shown.flatMap((row) => this.lines(row)));
    for (const button of this.section.querySelectorAll("[data-step]")) {
      button.disabled = button.dataset.step < 0 ? start === 0 : end >= this.rows.length;
      button.parentNode.hidden = this.rows.length <= this.size;
    }
    const filters = FILTERS.map((key) => this.state[key].trim()).filter(Boolean);
    const matching = this.isFiltered ? ` matching “${filters.join("” and “")}”` : "";
    this.section.querySelector("[role=status]").textContent = shown.length
      ? `Showing ${count(start + 1)} to ${count(start + shown.length)} of ${count(this.rows.length)}${matching}.`
      : `No row${matching}.`;
  }

  lines(row) {
    const isOpen = row === this.open || Boolean(this.state.details);
    const link = `#row${this.ending}=${row.key}`;
    const cells = {
      row: () => [make("a", { href: link, ariaExpanded: isOpen }, String(row.number))],
      id: () => [make("bdi", {}, row.id)],
      label: () => [make("bdi", {}, ...row.label)],
      detail: () => [row.detail],
      score: () => [row.score === null ? "" : this.scores.format(row.score)],
      factors: () => row.factors.slice(0, FACTORS_SHOWN).flatMap((name, at) =>
        [at ? "; " : "", make("bdi", {}, name), row.remarks[at] ? ` ${row.remarks[at]}` : ""])
        .concat(row.factors.length > FACTORS_SHOWN ? `; ${row.factors.length - FACTORS_SHOWN} more` : ""),
      status: () => row.status.flatMap((name, at) =>
        [make("span", { className: row.tones[at] }, name), " "]),
    };
    const line = make("tr", { className: isOpen ? "line chosen" : "line" },
      ...this.headings.map(({ className }) => make("td", { className }, ...cells[className]())));
    line.onclick = (event) => {
      const isLink = Boolean(event.target.closest("a"));
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      if (!isLink && String(getSelection())) return; // Text is being selected.
      event.preventDefault();
      const top = line.getBoundingClientRect().top;
      this.go({ row: row === this.open ? "" : row.key, page: this.page && this.page + 1 });
      const again = this.section.querySelector(`.line a[href="${link}"]`);
      scrollBy(0, again.closest("tr").getBoundingClientRect().top - top);
      again.focus({ preventScroll: true });
    };
    const across = (className, ...content) =>
      make("tr", { className }, make("td", { colSpan: this.headings.length }, ...content));
    if (isOpen) return [line, across("opened", detailsOf(row), ...this.actions(row, link))];
    return row.caveats.length ? [line, across("warned", row.caveats.join(" "))] : [line];
  }

  actions(row, link) {
    const letter = row === this.open && letterOf(row);
    const button = (text, content) => make("button", {
      type: "button", onclick: () => { setSheet(content()); print(); },
    }, text);
    const tools = make("p", { className: "actions" },
      ...(row.stored()[1] ? [button("Print letter", () => letterOf(row))] : []),
      button("Print details", () => detailsOf(row)),
      make("a", { href: link }, "Link to this row"));
    const preview = letter && make("details", { className: "preview" }, make("summary", {}, "The letter"), letter);
    return preview ? [preview, tools] : [tools];
  }
}

// While the sheet has content, it is all that prints.
function setSheet(content) {
  sheet.replaceChildren(...(content ? [content] : []));
  document.title = content?.className === "letter" ? "Letter" : "whycert report";
}

function resetSheet() {
  const chosen = tables.filter((table) => table.open);
  const table = chosen.find((own) => own.state.row) ?? chosen.find((own) => own.isFiltered)
    ?? (tables.length === 1 ? chosen[0] : undefined);
  // A report of one row prints whole, unless that row is chosen or has a letter.
  const letter = table && letterOf(table.open);
  setSheet(letter || (table && (table.state.row || table.isFiltered) && detailsOf(table.open)));
}

function refresh() {
  const address = new URLSearchParams(location.hash.slice(1));
  for (const table of tables) table.read(address);
  resetSheet();
}

function arrive() {
  refresh();
  tables.find((table) => table.state.row)?.section.querySelector(".chosen")?.scrollIntoView();
}

const tables = [...document.querySelectorAll("section")].map((own, at) => new Table(own, at));
addEventListener("popstate", arrive);
addEventListener("beforeprint", () => {
  if (!sheet.firstChild) for (const table of tables) table.show(0, Infinity);
});
addEventListener("afterprint", () => {
  if (sheet.firstChild) resetSheet();
  else for (const table of tables) table.showPage();
});
arrive();
