// Geometry of boxes, each [left, top, right, bottom], and of points, each [x, y].

export const area = ([left, top, right, bottom]) => Math.max(0, right - left) * Math.max(0, bottom - top);
export const shared = (a, b) => area([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);
export const centre = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];
export const holds = ([left, top, right, bottom], [x, y]) => x >= left && x <= right && y >= top && y <= bottom;
export const padded = (box, room) => box.map((side, axis) => side + (axis < 2 ? -room : room));
export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
