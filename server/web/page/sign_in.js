import { Refusal, signIn } from "./api.js";
import { h } from "./dom.js";

export function signInForm(reason, onSignedIn) {
  const input = h("input", { id: "token", type: "password", required: true, autocomplete: "off" });
  const complaint = h("p", { class: "complaint", role: "alert" }, reason);
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await signIn(input.value);
      onSignedIn();
    } catch (error) {
      if (!(error instanceof Refusal)) complaint.textContent = "The coordinator does not answer.";
      else complaint.textContent = error.status === 401 ? "That token is wrong or revoked." : error.message;
    }
  };
  return h(
    "form",
    { class: "card sign-in", onsubmit },
    h("h1", {}, "Sign in"),
    h("p", {}, "Run this in a terminal. It opens the page, or prints a link that does."),
    h("pre", {}, "vlactl open"),
    h("label", { for: "token" }, "Or paste a viewer's token"),
    h("div", { class: "row" }, input, h("button", { class: "primary" }, "Sign in")),
    complaint,
  );
}
