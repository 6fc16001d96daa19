// All that the user has chosen is in the URL's fragment, so that every view can be reloaded and shared.

export const state = () => new URLSearchParams(location.hash.slice(1));

// An empty value removes its key.
export function linkTo(changes, from = state()) {
  for (const [key, value] of Object.entries(changes)) {
    from.delete(key);
    for (const each of [value].flat()) if (each || each === 0) from.append(key, each);
  }
  return `#${from}`;
}

export function change(changes) {
  history.replaceState(null, "", linkTo(changes));
  dispatchEvent(new Event("hashchange"));
}

export function numbers(key) {
  return (state().get(key) ?? "").split("_").filter(Boolean).map(Number).filter(Number.isFinite);
}

export const joined = (list) => [...list].join("_");
