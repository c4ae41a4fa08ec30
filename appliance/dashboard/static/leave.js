// Takes the patient off the screen once the session has ended; the gate then asks to sign in.

export function show() {
  location.reload();
}
