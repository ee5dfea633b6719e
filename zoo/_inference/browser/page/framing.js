export const inputFor=0, pictureOf=0;
