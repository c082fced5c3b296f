{ String lists, formatting and an exception. }
{$mode objfpc}{$H+}
program work;
uses SysUtils, Classes;
var list: TStringList; i: Integer;
begin
  list := TStringList.Create;
  for i := 1 to 60 do list.Add(Format('%x=%8.3f %s', [i * 7919 mod 257, Sqrt(i), DateToStr(40000 + i)]));
  list.Sort;
  try StrToInt(list[3]) except on e: EConvertError do WriteLn(e.Message) end;
  WriteLn(UpperCase(StringReplace(list.CommaText, '=', ':', [rfReplaceAll])));
  list.Free;
end.
