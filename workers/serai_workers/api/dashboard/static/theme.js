// Not a module, so that it runs before the first paint and a dark page never flashes white.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem("serai-theme") ?? (system.matches ? "dark" : "light");
    dispatchEvent(new Event("themechange"));
  };
  apply();
  system.addEventListener("change", apply);
  addEventListener("click", (event) => {
    if (event.target.id !== "theme") return;
    const dark = document.documentElement.dataset.theme !== "dark";
    if (dark === system.matches) localStorage.removeItem("serai-theme");
    else localStorage.setItem("serai-theme", dark ? "dark" : "light");
    apply();
  });
}
