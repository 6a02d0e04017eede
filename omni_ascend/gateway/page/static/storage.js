// What the browser remembers. It may forbid storage, and the page then works from memory.

const PREFIX = "omni-ascend.v1.";

function store(area) {
  const memory = new Map();
  return {
    get(name) {
      try {
        return memory.get(name) ?? window[area].getItem(PREFIX + name);
      } catch {
        return null;
      }
    },
    set(name, value) {
      try {
        window[area].setItem(PREFIX + name, value);
        memory.delete(name);
      } catch {
        memory.set(name, value);
      }
    },
  };
}

export const preferences = store("localStorage");
export const thisTab = store("sessionStorage");
