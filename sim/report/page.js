// Walks through counterexamples, and copies text. It only moves what the page already holds.
"use strict";
(() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const opened = () => all("details[open] > .stepper");

  function show(stepper, wanted) {
    const rows = all(".step", stepper);
    const index = Math.max(0, Math.min(rows.length - 1, wanted));
    stepper.dataset.step = index + 1;
    rows.forEach((row, at) => row.classList.toggle("current", at === index));
    const [caption, state] = rows[index].querySelector("template").content.cloneNode(true).children;
    stepper.querySelector(".caption").replaceChildren(caption);
    stepper.querySelector(".state").replaceChildren(state);
    for (const button of all("[data-move]", stepper)) {
      const ended = !rows[index + Number(button.dataset.move)];
      if (ended && button === document.activeElement) stepper.focus({preventScroll: true});
      button.disabled = ended;
    }
    return rows[index];
  }

  // The address keeps the step, for a reload or a link. Safari refuses too many changes.
  function remember(stepper) {
    const address = `#${stepper.closest(".case").id}:${stepper.dataset.step}`;
    history.scrollRestoration = "manual";
    try { history.replaceState(null, "", address); } catch { /* the next one will do */ }
  }

  // The rows scroll and the page does not, so the buttons stay under the mouse. Only where that
  // would leave too little of the rows in the window does the stepper move to its top.
  function go(stepper, wanted) {
    const row = show(stepper, wanted), box = stepper.querySelector(".rows");
    const place = each => each.getBoundingClientRect();
    const whole = place(box.lastElementChild).bottom - place(box.firstElementChild).top;
    const panel = place(stepper.querySelector(".panel")).height;
    box.style.height = `${Math.min(whole, Math.max(innerHeight - panel, innerHeight / 3))}px`;
    const needed = Math.min(whole, Math.max(innerHeight / 3, place(row).height + 30));
    const cramped = innerHeight - place(stepper).top - panel < needed;
    scrollBy(0, cramped ? place(stepper).top : Math.min(0, place(stepper).top));
    const bottom = Math.min(place(box).bottom, innerHeight);
    box.style.setProperty("--hidden", `${place(box).bottom - bottom}px`);
    const above = place(row).top - place(box).top, below = place(row).bottom - bottom;
    box.scrollTop += Math.min(above, above < 30 ? above - 30 : Math.max(0, below + 30));
    remember(stepper);
  }

  function seen(stepper) {
    const {top, bottom} = stepper.getBoundingClientRect();
    return Math.min(bottom, innerHeight) - Math.max(top, 0);
  }

  addEventListener("keydown", event => {
    if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    // These scroll by the keys themselves, and whoever has just copied is reading there.
    if (event.target.closest?.(".wide, .copyable")) return;
    const inside = event.target.closest?.(".stepper, .case[open] > summary")
      ?.closest(".case").querySelector(".stepper");
    const stepper = inside || opened().sort((a, b) => seen(b) - seen(a))[0];
    if (!stepper || (!inside && stepper.getBoundingClientRect().bottom < 0)) return;
    const moves = {ArrowLeft: -1, ArrowRight: 1};
    // The other keys scroll the page, unless the reader has come to a counterexample.
    if (inside) Object.assign(moves, {ArrowUp: -1, ArrowDown: 1});
    if (inside || (seen(stepper) > 0 && location.hash.startsWith("#counterexample"))) {
      Object.assign(moves, {Home: -Infinity, End: Infinity});
    }
    if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    if (!inside) stepper.focus({preventScroll: true});
    if (stepper.getBoundingClientRect().top > innerHeight / 3) stepper.scrollIntoView();
    go(stepper, stepper.dataset.step - 1 + moves[event.key]);
  });

  async function copy(button) {
    const text = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {  // a page that is served over plain HTTP has no clipboard
      getSelection().selectAllChildren(text);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => button.textContent = "Copy", 2000);
  }

  addEventListener("click", ({target}) => {
    const stepper = target.closest(".stepper"), row = target.closest(".step");
    if (target.matches(".copy")) copy(target);
    else if (target.closest("a")?.hash) setTimeout(reveal);  // once the browser has moved the focus
    else if (target.dataset.move) go(stepper, stepper.dataset.step - 1 + Number(target.dataset.move));
    else if (row) {
      show(stepper, all(".step", stepper).indexOf(row));
      remember(stepper);
    }
  });

  function reveal() {
    const [id, step] = location.hash.slice(1).split(":");
    const target = document.getElementById(id);
    if (!target?.matches(".case")) return;
    for (let each = target; each; each = each.parentElement.closest("details")) each.open = true;
    start();
    const stepper = target.querySelector(".stepper"), stepped = stepper && Number(step) > 0;
    (stepped ? stepper : target).scrollIntoView();
    stepper?.focus({preventScroll: true});
    if (stepped) go(stepper, Math.floor(step) - 1);
  }

  const start = () => opened().forEach(each => each.dataset.step || show(each, 0));
  addEventListener("toggle", start, true);
  addEventListener("hashchange", reveal);
  addEventListener("load", reveal);
  start();
})();
