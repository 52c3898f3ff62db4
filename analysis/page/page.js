// Draws the figures. The page has one set of choices, by name: run, field, snapshot and so on.
// Every figure that has a choice follows it, and says so where it cannot.
(async () => {
  const { figures, runs, recommended, restore } = await unpack(document.getElementById("payload"));
  const chosen = new Map();
  const views = [];
  const runList = runs && new Table(document.getElementById("run-list"), runs, showRuns);

  function showRuns(point) {
    runList.filter(`point=${point}`);
    document.getElementById("run-list").scrollIntoView({ block: "center" });
  }

  async function choose(name, value) {
    chosen.set(name, value);
    document.body.dataset.drawn = "";
    await Promise.all(views.filter((view) => view.names.includes(name)).map((view) => view.draw()));
    document.body.dataset.drawn = "all";
  }

  class View {
    constructor(element) {
      Object.assign(this, { element, area: element.querySelector(".plot"), ...figures[element.dataset.number] });
      this.menus = this.choices.map((name, place) => this.menu(name, place));
      const sliderName = this.plots.find((plot) => plot.layout.sliders)?.layout.sliders[0].name;
      this.names = [...this.choices, sliderName];
      if (sliderName) {
        this.slider = make("input", { type: "range", min: 0, oninput: () => choose(sliderName, this.slider.valueAsNumber) });
        this.addControl(sliderName, this.slider);
      }
      element.querySelector(".save").onclick = () => saveNumbers(element.id, this.shown);
      this.prepare();
    }

    addControl(name, control) {
      control.name = name;
      this.element.querySelector(".choices").append(make("label", {}, name, " ", control));
    }

    menu(name, place) {
      const options = [...new Set(this.keys.map((key) => key[place]))];
      const label = (option) => (name === "run" && option === recommended ? `${option} (recommended)` : option);
      const menu = make("select", { onchange: () => choose(name, menu.value) }, ...options.map((option) => new Option(label(option), option)));
      if (options.length > 1 || place === 0) this.addControl(name, menu);
      return menu;
    }

    // Earlier choices decide which of the later ones exist, never the other way round.
    pick(notes) {
      let left = this.keys.map((_, number) => number);
      this.choices.forEach((name, place) => {
        const offered = new Set(left.map((number) => this.keys[number][place]));
        const value = offered.has(chosen.get(name)) ? chosen.get(name) : this.keys[left[0]][place];
        if (chosen.has(name) && value !== chosen.get(name)) notes.push(`There is no “${chosen.get(name)}” here, so this is “${value}”.`);
        for (const option of this.menus[place].options) option.disabled = !offered.has(option.value);
        this.menus[place].value = value;
        left = left.filter((number) => this.keys[number][place] === value);
      });
      return this.plots[left[0]];
    }

    // The page's own slider takes the place of plotly's, which no keyboard reaches.
    oneStep(plot, notes) {
      const { sliders, ...layout } = plot.layout;
      if (this.slider) this.slider.disabled = !sliders;
      if (!sliders) return plot;
      const { name, active, steps } = sliders[0];
      const step = Math.min(chosen.get(name) ?? active, steps.length - 1);
      Object.assign(this.slider, { max: steps.length - 1, value: step, ariaValueText: plot.notes[step] });
      notes.push(plot.notes[step]);
      const data = plot.data.filter((_, i) => steps[step].args[0].visible[i]).map((trace) => ({ ...trace, visible: true }));
      const spare = layout.margin.b - 55;
      return { data, layout: { ...layout, height: layout.height - spare, margin: { ...layout.margin, b: 55 } } };
    }

    // All that moves the page, so that links lead to the right place before anything is drawn.
    prepare() {
      const notes = [];
      this.packed = this.oneStep(this.pick(notes), notes);
      const note = this.element.querySelector(".note");
      Object.assign(note, { textContent: notes.join(" "), hidden: !this.choices.length });
      this.area.style.height = `${this.packed.layout.height}px`;
      if (this.packed.table) this.list ??= new Table(this.element.querySelector(".matches"), this.packed.table, showRuns);
    }

    async draw() {
      this.prepare();
      const { data, layout } = (this.shown = restore(this.packed));
      const field = this.menus[this.choices.indexOf("field")];
      layout.uirevision = field ? field.value : this.menus.map((menu) => menu.value).join(); // keeps the zoom
      const image = { format: "svg", filename: this.element.id };
      await Plotly.react(this.area, data, layout, { responsive: true, displaylogo: false, showSendToCloud: false, toImageButtonOptions: image });
      if (this.list) brushable(this.area, this.shown, this.list, showRuns);
    }
  }

  views.push(...Array.from(document.querySelectorAll("figure"), (element) => new View(element)));
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
  for (const view of views) {
    await view.draw();
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "all";
})();
