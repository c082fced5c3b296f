--  Containers, text and an exception.
with Ada.Containers.Indefinite_Ordered_Maps, Ada.Exceptions, Ada.Strings.Unbounded, Ada.Text_IO;
use Ada.Strings.Unbounded;

procedure Work is
   package Maps is new Ada.Containers.Indefinite_Ordered_Maps (String, Float);
   Map  : Maps.Map;
   Text : Unbounded_String;
begin
   for I in 1 .. 50 loop
      Map.Include (Integer'Image (I * 7919 mod 257), Float'Value (Integer'Image (I)) / 7.0);
   end loop;
   for Item of Map loop
      Append (Text, Float'Image (Item));
   end loop;
   Ada.Text_IO.Put_Line (Slice (Text, 1, Index (Text, "E+")));
   Map.Delete ("absent");
exception
   when Error : Constraint_Error => Ada.Text_IO.Put_Line (Ada.Exceptions.Exception_Information (Error));
end Work;
