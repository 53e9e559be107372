// Why a request failed, in words for a person.

/** What a proxy answers while the server behind it is away, and the server while its database is. */
const OUTAGE_STATUSES = [502, 503, 504];

export class RequestError extends Error {
  /** Whether the request only read, so that sending it again can do no harm. */
  isRepeatable = false;

  /**
   * @param {string} message @param {number} status It is 0 if no answer came.
   * @param {string} code The API's word for the kind of error, if the answer was the API's.
   */
  constructor(message, status, code = "") {
    super(message);
    this.status = status;
    this.code = code;
  }

  /** Whether waiting can mend it. A query that ran out of time would only do so again. */
  get isOutage() {
    return this.status === 0 || (OUTAGE_STATUSES.includes(this.status) && this.code !== "timeout");
  }
}

export const unreachable = () => new RequestError("cannot reach the server; check that it is running", 0);

/** @param {string} body @returns {{detail?: unknown, code?: string} | null} */
function problemIn(body) {
  try {
    return JSON.parse(body);
  } catch {
    // The error may come from a proxy, whose answer is not a problem document.
    return null;
  }
}

/** @param {number} status @param {string} body */
export function refusal(status, body) {
  const problem = problemIn(body);
  // The server's own words for this tell a program which header to send.
  if (status === 401) return new RequestError("your sign-in, token or share link has expired or was withdrawn", status);
  if (typeof problem?.detail === "string") return new RequestError(problem.detail, status, problem.code);
  const what = OUTAGE_STATUSES.includes(status) ? "the server is not answering" : "the request was refused";
  return new RequestError(`${what} (status ${status})`, status);
}

/** @param {unknown} error @param {number} status */
export const hasStatus = (error, status) => error instanceof RequestError && error.status === status;
