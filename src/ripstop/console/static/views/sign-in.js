import { html } from "../lib/ui.js";
import { Problem } from "../parts/evidence.js";

export function SignIn({ error, enter }) {
  const onSubmit = (event) => {
    event.preventDefault();
    enter({ token: new FormData(event.target).get("token") });
  };
  return html`<form class="sign-in" method="post" onSubmit=${onSubmit}>
    <h1 class="brand"><img src="console/icon.svg" alt="" />Ripstop</h1>
    <p>Open the address that <code>ripstop console</code> prints, or paste a token.</p>
    <input name="token" type="password" aria-label="Token" placeholder="Token" autocomplete="current-password" required autofocus />
    <button class="primary">Sign in</button>
    <${Problem} error=${error} />
  </form>`;
}
