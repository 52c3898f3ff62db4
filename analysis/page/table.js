// A table that sorts and filters. It draws one page of rows at a time, so thousands stay quick.
const PAGE_ROWS = 25;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function cellText(value) {
  if (value === null) return "–";
  if (typeof value !== "number" || Number.isInteger(value)) return String(value);
  const rounded = Number(value.toPrecision(3));
  return Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
}

// Each word must be in some cell; or it is a condition, such as nmse<0.01.
function rowFilter(query, columns) {
  const comparisons = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b, "=": (a, b) => a === b };
  const words = query.toLowerCase().replace(/\s*([<>]=?|=)\s*/g, "$1").split(/\s+/).filter(Boolean);
  const tests = words.map((word) => {
    const [, name, sign, wanted] = word.match(/^(.+?)([<>]=?|=)(.+)$/) ?? [];
    const place = columns.findIndex((column) => column.name.toLowerCase() === name);
    if (place < 0) return (row) => row.some((value) => typeof value === "string" && value.toLowerCase().includes(word));
    return ({ [place]: value }) =>
      value !== null && (typeof value === "number" ? comparisons[sign](value, Number(wanted)) : comparisons[sign](value.toLowerCase(), wanted));
  });
  return (row) => tests.every((test) => test(row));
}

class Table {
  // `onPoint` is called with a point's number when that is clicked.
  constructor(container, { columns, rows }, onPoint) {
    Object.assign(this, { columns, rows, onPoint, order: null, page: 0 });
    this.search = make("input", { type: "search", placeholder: "filter", ariaLabel: "filter", oninput: () => this.turnTo(0) });
    this.count = make("span", { className: "count", role: "status" });
    this.back = make("button", { onclick: () => this.turnTo(this.page - 1) }, "Previous");
    this.on = make("button", { onclick: () => this.turnTo(this.page + 1) }, "Next");
    this.headings = columns.map(({ name, heading }, place) =>
      make("th", {}, make("button", { title: name, onclick: () => this.sortBy(place) }, heading)));
    this.body = make("tbody");
    container.replaceChildren(
      make("div", { className: "pager" }, this.search, this.back, this.on, this.count),
      make("div", { className: "scroll" }, make("table", {}, make("thead", {}, make("tr", {}, ...this.headings)), this.body)));
    this.turnTo(0);
  }

  filter(query) {
    this.search.value = query;
    this.turnTo(0);
  }

  sortBy(place) {
    this.order = { place, sign: this.order?.place === place ? -this.order.sign : 1 };
    this.headings.forEach((heading, i) => {
      heading.ariaSort = i !== place ? null : this.order.sign > 0 ? "ascending" : "descending";
      heading.firstChild.textContent = this.columns[i].heading + (i !== place ? "" : this.order.sign > 0 ? " ↑" : " ↓");
    });
    this.turnTo(0);
  }

  turnTo(page) {
    const rows = this.rows.filter(rowFilter(this.search.value, this.columns));
    if (this.order) {
      const { place, sign } = this.order; // missing values come last either way
      rows.sort(({ [place]: a }, { [place]: b }) => (a === null) - (b === null) || sign * ((a > b) - (a < b)));
    }
    const first = (this.page = page) * PAGE_ROWS;
    const shown = rows.slice(first, first + PAGE_ROWS);
    this.body.replaceChildren(...shown.map((row) => make("tr", {}, ...row.map((value, place) => this.cell(value, place)))));
    this.count.textContent = rows.length ? `${first + 1} to ${first + shown.length} of ${rows.length}` : "none";
    this.back.disabled = page === 0;
    this.on.disabled = first + PAGE_ROWS >= rows.length;
  }

  cell(value, place) {
    const isLink = this.columns[place].name === "point";
    return make("td", {}, isLink ? make("button", { onclick: () => this.onPoint(value) }, cellText(value)) : cellText(value));
  }
}
